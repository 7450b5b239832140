"""What runs in the user's program: a connection, its statements under way and their results."""

from msq.client.connection import Connection, connect
from msq.client.handle import Handle
from msq.client.result import Result

__all__ = ["Connection", "Handle", "Result", "connect"]
