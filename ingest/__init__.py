"""The way in: input sources, formats, splits, schema inference, bad rows and time chunks."""
