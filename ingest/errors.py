"""The ways in which reading can stop, and the limits on input."""

from collections.abc import Mapping

from segments.errors import Error
from segments.types import SqlType

MAX_RECORD_BYTES = 64 << 20
MAX_COLUMNS = 10_000


class NeedsWiderTypes(Exception):
    """A value needs another type than the one planned, so the statement must be bound again.

    `types` may also hold a column that the inferred schema lacked.
    """

    def __init__(self, key: str, types: Mapping[str, SqlType]) -> None:
        super().__init__(key, dict(types))
        self.key = key
        self.types = dict(types)

    def add_to(self, widened: dict[str, dict[str, SqlType]]) -> None:
        """Join this need with those that other tasks and earlier tries have had."""
        from ingest.values.convert import common_type

        known = widened.setdefault(self.key, {})
        for name, kind in self.types.items():
            known[name] = common_type(known.get(name, kind), kind)


def invalid(message: str) -> Error:
    """A mistake in how the input is described."""
    return Error("InvalidInput", message)


def unreadable(uri: str, cause: object) -> Error:
    """A fault of a whole file, which no allowance of bad rows covers."""
    return Error("CannotParseExternalData", f"Cannot read {uri}: {str(cause).rstrip('.')}.")


def missing_extra(what: str, extra: str) -> Error:
    advice = f"In msq's checkout, run: pip install '.[{extra}]'"
    return invalid(f"{what} needs a library that is not installed. {advice}")
