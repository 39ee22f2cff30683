"""The terminal UI, on Textual. `app.py` is the place to start."""
