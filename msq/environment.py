"""What a statement can reach besides the warehouse, as its connection gives it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Environment:
    directory: str  # The client's working directory, which relative paths start from.
