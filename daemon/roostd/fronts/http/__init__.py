"""The gateway over Streamable HTTP, for `roost mcp --http`."""
