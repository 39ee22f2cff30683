"""The pool of shared servers, and the life of each."""
