"""How a server gets its credentials: OAuth logins, and secrets that a command prints."""
