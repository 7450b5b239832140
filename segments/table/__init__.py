"""Tables: their logs, the versions that those describe, and the protocol that adds to them."""
