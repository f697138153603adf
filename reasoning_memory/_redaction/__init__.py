"""Finds and masks secrets, and builds the checked and redacted rows that a store takes.
It may import `_model`.
"""
