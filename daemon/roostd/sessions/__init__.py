"""One client's view of the pool: names, rules, turns and calls."""
