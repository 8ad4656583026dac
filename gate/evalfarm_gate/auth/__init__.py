"""Who may do what: tokens and sign-in tickets."""
