"""Reads what judge, maintainer and proposer reply. Spelling may be mended, but nothing is guessed."""
