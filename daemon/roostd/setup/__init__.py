"""Moves agents' servers behind Roost, and back.

`survey` finds the agents' entries, and `plan` decides where each goes: `translation` gives Roost's
definition, and `stand_ins` the agent's new entry. `check` starts each through Roost, and `moving`
edits the files, as `documents`. `journal` keeps what `undoing` needs. `faults` finds the entries
that have lost their server since.
"""
