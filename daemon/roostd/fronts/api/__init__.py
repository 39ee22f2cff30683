"""The socket API, for the CLI, the TUI, editors and programs."""
