"""An MCP client for both eras, over stdio and Streamable HTTP."""
