"""Functions of times. The calendar itself is `segments.calendar`."""
