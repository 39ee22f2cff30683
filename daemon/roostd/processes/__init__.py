"""Starts server processes, and makes sure that none of their descendants is left behind."""
