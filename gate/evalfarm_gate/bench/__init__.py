"""The evidence on record about each revision, kind by kind."""
