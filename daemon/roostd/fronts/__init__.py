"""Where clients come in: the socket API, and the gateway that serves MCP to agents."""
