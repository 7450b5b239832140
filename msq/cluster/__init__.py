"""Scheduling and running stages, on Ray actors or on threads."""
