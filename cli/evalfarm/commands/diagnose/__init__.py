"""The commands that examine the judge, the actor, a transcript or the store."""
