"""JSON text at speed: one validating scanner, and what is built on it."""
