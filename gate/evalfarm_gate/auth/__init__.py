"""Who may do what: tokens, sign-in and the request middleware."""
