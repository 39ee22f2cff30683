"""The MCP server that agents talk to."""
