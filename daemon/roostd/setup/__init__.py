"""Moves agents' servers behind Roost, and back.

`survey` finds the agents' entries, `plan` decides where each goes, `check` starts each through
Roost, and `moving` edits the files. `journal` keeps what `undoing` needs.
"""
