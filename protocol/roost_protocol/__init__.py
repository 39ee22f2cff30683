"""What the daemon and its clients agree on. No I/O.

`errors`, `framing`, `limits` and `paths` need only the standard library, so that the CLI starts
fast. `codec`, `methods`, `events` and `records` are the msgspec wire types.
"""

__version__ = "0.2.0"

# Raised when a client and a daemon of different releases can no longer talk.
PROTOCOL_VERSION = 1
