"""Wildcards over paths: `*` and `?` stop at a slash, `**` does not."""

import re
from collections.abc import Callable

from ingest.errors import invalid

_WILDCARD = re.compile(r"[*?\[{]")


def has_wildcard(text: str) -> bool:
    return _WILDCARD.search(text) is not None


def fixed_folder(pattern: str) -> str:
    """The folders before the first wildcard, with their last slash."""
    fixed = _WILDCARD.split(pattern, maxsplit=1)[0]
    return fixed[: fixed.rfind("/") + 1]


def matcher(pattern: str) -> Callable[[str], bool]:
    from wcmatch import glob

    # Druid's `**.json` spans folders, which wcmatch allows only to a `**` that stands alone.
    pattern = re.sub(r"(?<![^/])\*\*(?=[^/])", "**/*", pattern)
    pattern = re.sub(r"(?<=[^/])\*\*(?=([^/]?))", _across_folders, pattern)
    try:
        return glob.compile(pattern, flags=glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB).match
    except Exception as error:  # wcmatch does not export the error for too many alternatives.
        raise invalid(f"The pattern {pattern} cannot be used: {error}") from None


def _across_folders(found: re.Match[str]) -> str:
    return "{*,*/**/*}" if found[1] else "{*,*/**}"


def is_hidden(relative_path: str) -> bool:
    """Markers, checksums and unfinished output that writers leave beside their data.

    A folder such as `_day=1` is a Hive partition, not a marker.
    """
    return any(
        part.startswith(".") or (part.startswith("_") and "=" not in part and "." not in part)
        for part in relative_path.split("/")
    )
