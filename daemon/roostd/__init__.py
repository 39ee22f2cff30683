"""The Roost daemon. docs/architecture.md is the map."""
