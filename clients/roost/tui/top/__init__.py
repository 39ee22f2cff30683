"""The dashboard: what the whole daemon is doing, live."""
