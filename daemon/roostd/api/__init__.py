"""The socket: connections, the API's handlers and the MCP gateway."""
