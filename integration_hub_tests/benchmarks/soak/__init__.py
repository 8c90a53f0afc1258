"""Pushes documents through every transport while all that can fail does, and counts from the outside."""
