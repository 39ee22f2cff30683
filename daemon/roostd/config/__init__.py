"""From the user's files and a client's environment to servers that can be launched."""
