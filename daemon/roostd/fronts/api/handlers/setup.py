"""Handles the methods that move agents' servers behind Roost, and back."""
