"""A small agent loop: a model, and the frozen tools of one turn. Start at `loop.py`."""
