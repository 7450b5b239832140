"""Rows in the forms that leave msq: Arrow, data frames, text and HTML."""
