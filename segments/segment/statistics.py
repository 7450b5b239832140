"""The bounds that a writer records: of each block of plain text, and of each whole column."""

from __future__ import annotations

import sys
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.kernel import Vector
from segments.packing import highs
from segments.segment import format as fmt
from segments.segment.bounds import as_floats
from segments.segment.dictionaries import Dictionaries
from segments.segment.spans import Spans
from segments.text_order import extreme_texts
from segments.types import SqlType, Value

_MAX_BOUND_LENGTH = 128
_SURROGATES = range(0xD800, 0xE000)

Bounds = dict[int, tuple[Value, Value]]  # By segment.


def bound_blocks(
    texts: pa.Array, valid: Vector | None, spans: Spans, stored: Mapping[int, fmt.Texts]
) -> Bounds:
    """Fill in the `lows` and `highs` of the stored texts. A block of NULLs has none."""
    rows = np.arange(len(texts)) if valid is None else np.flatnonzero(valid)
    blocks = rows.searchsorted(spans.blocks.ends)
    has_values = blocks[:, 0] < blocks[:, 1]
    extremes = np.empty_like(blocks := blocks[has_values])
    extreme_texts(*cols.text_parts(texts), rows, blocks, extremes)
    ends = iter(cols.take(texts, extremes.ravel()).to_pylist())
    widest: dict[int, tuple[str, str]] = {}
    for at, has_value in zip(spans.blocks.segments, has_values.tolist(), strict=True):
        bounds: tuple[str | None, str | None] = None, None
        if has_value:
            low, high = next(ends), next(ends)
            least, greatest = widest.get(at, (low, high))
            bounds, widest[at] = _short(low, high), (min(least, low), max(greatest, high))
        stored[at].lows.append(bounds[0])
        stored[at].highs.append(bounds[1])
    return {at: _short(*pair) for at, pair in widest.items()}


def dictionary_bounds(dictionaries: Dictionaries) -> Bounds:
    ends = cols.take(dictionaries.values, dictionaries.spans.first_and_last).to_pylist()
    return {
        at: _short(low, high)
        for at, low, high in zip(dictionaries.spans.segments, ends[::2], ends[1::2], strict=True)
    }


def number_bounds(sql_type: SqlType, encoded: Mapping[int, fmt.Encoded]) -> Bounds:
    """Of the segments that hold numbers, which were encoded together, and so alike."""
    numeric = (fmt.Integers, fmt.Floats)
    stored = {at: each.values for at, each in encoded.items() if isinstance(each.values, numeric)}
    if not stored:
        return {}
    first = next(iter(stored.values()))
    each = [(s.integers if isinstance(s, fmt.Floats) else s).frames for s in stored.values()]
    frames = np.frombuffer(b"".join(each), np.int64).reshape(-1, 3)
    starts = cols.offsets_from(np.array([*map(len, each)]))[:-1] // frames[0].nbytes
    ends = np.append(
        np.minimum.reduceat(frames[:, 0], starts), np.maximum.reduceat(highs(frames), starts)
    )
    if isinstance(first, fmt.Floats):
        ends = as_floats(ends, first, sql_type)
    values = cols.to_values(cols.from_numbers(ends, sql_type.arrow))
    return dict(zip(stored, zip(values, values[len(stored) :], strict=False), strict=True))


def _short(low: str, high: str) -> tuple[str, str | None]:
    return low[:_MAX_BOUND_LENGTH], _short_above(high)


def _short_above(text: str) -> str | None:
    """A short text that is not below the given one."""
    if len(text) <= _MAX_BOUND_LENGTH:
        return text
    prefix = text[:_MAX_BOUND_LENGTH].rstrip(chr(sys.maxunicode))
    if not prefix:
        return None
    following = ord(prefix[-1]) + 1
    return prefix[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following)
