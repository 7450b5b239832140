"""Apache Druid's SQL ingestion and queries on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING

from msq.report import Report, StageReport
from segments.errors import Error

if TYPE_CHECKING:
    from msq import dbapi as dbapi
    from msq.client import Connection, Handle, Result, connect

    __version__: str

__all__ = ["Connection", "Error", "Handle", "Report", "Result", "StageReport", "connect"]


if not TYPE_CHECKING:  # A type checker would take any misspelt name for an object.

    def __getattr__(name: str) -> object:
        # On demand, because worker processes and `msq --help` need neither parser nor client.
        if name in __all__:
            return getattr(import_module("msq.client"), name)
        if name == "__version__":
            return import_module("importlib.metadata").version("msq-ray")
        if name == "dbapi":
            return import_module("msq.dbapi")
        raise AttributeError(f"module 'msq' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "dbapi"]
