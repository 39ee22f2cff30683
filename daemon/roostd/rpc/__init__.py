"""Two-way JSON-RPC, the same towards clients and towards servers."""
