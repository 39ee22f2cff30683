"""The one path of a call, from its caller to a server and back."""
