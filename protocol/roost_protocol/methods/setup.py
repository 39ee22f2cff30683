"""Methods that move agents' servers behind Roost, and back."""
