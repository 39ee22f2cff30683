"""Handles the methods that log in to a server, and out."""
