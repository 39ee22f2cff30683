"""What moves messages to and from a server: pipes or HTTP."""
