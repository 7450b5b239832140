"""One immutable, columnar, checksummed file. docs/storage.md is its specification."""
