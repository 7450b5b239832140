"""The window operator, which starts in `window.py`."""
