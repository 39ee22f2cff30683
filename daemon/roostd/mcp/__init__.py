"""MCP as data: its kinds, eras, catalogs and calls. No I/O."""
