"""What a statement can reach besides the warehouse, as its connection gives it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct, field

from ingest.access import UNRESTRICTED, Access

if TYPE_CHECKING:
    from ingest.held import HeldTable


class Environment(Struct, frozen=True):
    directory: str  # The client's working directory, which relative paths start from.
    access: Access = UNRESTRICTED
    registered: Mapping[str, HeldTable] = field(default_factory=dict)  # That the script names.
