"""What a project keeps between runs: its pointer, ledger, packs and holdouts."""
