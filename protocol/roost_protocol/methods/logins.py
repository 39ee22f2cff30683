"""Methods that log in to a server, and out."""
