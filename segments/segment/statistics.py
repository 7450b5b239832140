"""The bounds that a writer records: of each block of plain text, and of each whole column."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from segments import columns as cols
from segments.kernel import Vector
from segments.packing import highs
from segments.segment import format as fmt
from segments.segment.bounds import as_floats
from segments.segment.dictionaries import Dictionaries
from segments.segment.encoder import nearest_valid
from segments.segment.spans import Spans
from segments.text_order import extreme_texts
from segments.types import SqlType, Value

_MAX_BOUND_LENGTH = 128
_SURROGATES = range(0xD800, 0xE000)

Bounds = dict[int, tuple[Value, Value]]  # By segment.


def bound_blocks(
    texts: pa.Array, valid: Vector | None, spans: Spans, stored: Mapping[int, fmt.Texts]
) -> Bounds:
    """Fill in the `lows` and `highs`. A block of NULLs takes a neighbour's value."""
    blocks = spans.blocks.ends
    if valid is not None:
        first_and_last = nearest_valid(valid, spans)[blocks - (0, 1)]
        present = np.flatnonzero(valid)
        texts, blocks = cols.take(texts, present), present.searchsorted(first_and_last)
        blocks[:, 1] += 1
    extremes = np.empty_like(blocks)
    extreme_texts(*cols.text_parts(texts), blocks, extremes)
    least, greatest = (cols.take(texts, rows.copy()).to_pylist() for rows in extremes.T)
    for at, low, high in zip(spans.blocks.segments, least, greatest, strict=True):
        stored[at].lows.append(low[:_MAX_BOUND_LENGTH])
        stored[at].highs.append(_short_above(high))
    return {at: _widest(each.lows, each.highs) for at, each in stored.items()}


def _widest(lows: list[Any], tops: list[Any]) -> tuple[Value, Value]:
    return min(lows), None if None in tops else max(tops)


def dictionary_bounds(dictionaries: Dictionaries) -> Bounds:
    ends = cols.take(dictionaries.values, (dictionaries.spans.ends - (0, 1)).ravel()).to_pylist()
    return {
        at: (low[:_MAX_BOUND_LENGTH], _short_above(high))
        for at, low, high in zip(dictionaries.spans.segments, ends[::2], ends[1::2], strict=True)
    }


def number_bounds(sql_type: SqlType, stored: Mapping[int, fmt.Integers | fmt.Floats]) -> Bounds:
    """Of segments that were encoded together, and so alike."""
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


def _short_above(text: str) -> str | None:
    """A short text that is not below the given one."""
    if len(text) <= _MAX_BOUND_LENGTH:
        return text
    prefix = text[:_MAX_BOUND_LENGTH].rstrip(chr(sys.maxunicode))
    if not prefix:
        return None
    following = ord(prefix[-1]) + 1
    return prefix[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following)
