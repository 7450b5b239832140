"""Work on whole JSON values, done for all rows one level of nesting at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from segments import columns
from segments.json.paths import NEEDS_BRACKETS
from segments.json.values import Kind, Values
from segments.json.writing import joined, objects_of
from segments.kernel import Vector
from segments.keys import group_rows
from segments.sorting import sort_order

_TEXT = pa.large_string()
_PIECE_BYTES = 1 << 21


def _in_pieces(work: Callable[..., pa.Array]) -> Callable[..., pa.Array]:
    """Work that takes many times its input's memory is given a little text at a time."""

    @wraps(work)
    def whole(*texts: pa.Array) -> pa.Array:
        marks = sum(map(columns.offsets_of, texts), np.int64(0)) // _PIECE_BYTES
        cuts = [0, *(np.flatnonzero(np.diff(marks)[:-1]) + 1).tolist(), len(texts[0])]
        pieces = (work(*(text[start:stop] for text in texts)) for start, stop in pairwise(cuts))
        return pa.concat_arrays(list(pieces))

    return whole


def _offsets_of(owners: Vector, count: int) -> Vector:
    return columns.offsets_from(np.bincount(owners, minlength=count))


def _last_of_each_key(owners: Vector, keys: pa.Array) -> Vector | None:
    """The last member with each key of each object, in the order of the first. None is all."""
    groups = group_rows([columns.from_numbers(owners, pa.int64()), keys], len(keys))
    if groups.count == len(keys):
        return None
    last = np.zeros(groups.count, np.int64)
    np.maximum.at(last, groups.ids, np.arange(len(keys)))
    return last


def distinct_objects(offsets: Vector, keys: pa.Array, values: pa.Array) -> pa.Array:
    """`objects_of`, keeping only the last value of a repeated key."""
    owners = columns.rows_of(offsets)
    kept = _last_of_each_key(owners, keys)
    if kept is not None:
        offsets = _offsets_of(owners[kept], len(offsets) - 1)
        keys, values = columns.take(keys, kept), columns.take(values, kept)
    return objects_of(offsets, keys, values)


@dataclass(frozen=True, eq=False)
class Children:
    """The members of objects, without repeated keys, and the elements of arrays."""

    owners: Vector
    keys: pa.Array  # An element's key is its index.
    values: Values

    @staticmethod
    def of(parents: Values) -> "Children":
        offsets, names, values = parents.children()
        owners, keys = columns.rows_of(offsets), names.text()
        if keys.null_count:
            indexes = np.arange(len(owners)) - offsets[owners]
            keys = pc.coalesce(keys, columns.from_numbers(indexes, pa.int64()).cast(_TEXT))
        kept = _last_of_each_key(owners, keys) if parents.are(Kind.OBJECT).any() else None
        if kept is None:
            return Children(owners, keys, values)
        return Children(owners[kept], columns.take(keys, kept), values.take(kept))


def keys_of(values: Values) -> pa.Array:
    """The keys of each object or the indexes of each array, as a list; NULL for other values."""
    children = Children.of(values)
    offsets = _offsets_of(children.owners, len(values))
    return columns.from_list_parts(offsets, children.keys, values.are(Kind.ARRAY, Kind.OBJECT))


@_in_pieces
def leaf_paths(column: pa.Array) -> pa.Array:
    """For each value, the paths of its scalars and of its arrays that hold nothing but scalars."""
    values, count = Values.stored(column), len(column)
    rows, paths = np.arange(count), pa.repeat(pa.scalar("$", _TEXT), count)
    hashes = np.ones(count, np.uint32)
    # Druid visits arrays and objects breadth first, and meets a scalar when it visits its parent.
    visited, parent_turns = 0, np.arange(count)
    levels = []
    while True:
        children, is_array = Children.of(values), values.are(Kind.ARRAY)
        opened = values.are(Kind.OBJECT)
        opened[children.owners[children.values.are(Kind.ARRAY, Kind.OBJECT)]] = True
        leaves = np.flatnonzero(~opened)
        turns = np.where(is_array[leaves], visited + leaves, parent_turns[leaves])
        levels.append((rows[leaves], hashes[leaves], turns, columns.take(paths, leaves)))
        below = np.flatnonzero(opened[children.owners])
        if not len(below):
            break
        owners = children.owners[below]
        steps, step_hashes = _steps(columns.take(children.keys, below), is_array[owners])
        paths = joined(columns.take(paths, owners), steps)
        hashes = 31 * hashes[owners] + 31 + step_hashes
        visited, parent_turns = visited + len(rows), visited + owners
        rows, values = rows[owners], children.values.take(below)
    *numbers, spelled = zip(*levels, strict=True)
    rows, hashes, turns = map(np.concatenate, numbers)
    offsets = _offsets_of(rows, count)
    order = _hash_set_order(rows, hashes, turns, np.diff(offsets))
    return columns.from_list_parts(offsets, columns.take(pa.concat_arrays(spelled), order))


def _steps(keys: pa.Array, is_index: Vector) -> tuple[pa.Array, Vector]:
    """Keys and indexes as `format_path` spells them, and their hashes in Java."""
    flags = columns.from_numbers(is_index, pa.bool_())
    groups = group_rows([keys, flags], len(keys))
    keys, flags = (columns.take(column, groups.first_rows) for column in (keys, flags))
    odd = pc.match_substring_regex(keys, NEEDS_BRACKETS)
    named = pc.if_else(odd, joined("['", keys, "']"), joined(".", keys))
    spelled = pc.if_else(flags, joined("[", keys, "]"), named)
    hashes = _java_hashes(keys)
    hashes[columns.numbers(flags)] = columns.numbers(keys.filter(flags).cast(pa.int64()))
    return columns.take(spelled, groups.ids), hashes[groups.ids]


def _java_hashes(texts: pa.Array) -> Vector:
    offsets, data = columns.text_parts(texts)
    data = data[: offsets[-1]]
    units = np.frombuffer(data.tobytes().decode().encode("utf-16-le"), np.uint16)
    offsets = columns.offsets_from((data & 0xC0 != 0x80).astype(np.int8) + (data >= 0xF0))[offsets]
    following = np.repeat(offsets[1:], np.diff(offsets)) - np.arange(offsets[0], offsets[-1]) - 1
    terms = units[offsets[0] :] * np.uint32(31) ** following.astype(np.uint32)
    return np.array(np.diff(columns.offsets_from(terms)[offsets - offsets[0]]), np.uint32)


def _hash_set_order(rows: Vector, hashes: Vector, turns: Vector, counts: Vector) -> Vector:
    """Druid lists a value's paths as Java's HashSet does: by bucket, then as they were added."""
    buckets = 1 << np.ceil(np.log2(np.maximum(counts / 0.75, 16))).astype(np.int64)
    places = columns.offsets_from(buckets)[rows] + ((hashes ^ hashes >> 16) & buckets[rows] - 1)
    return sort_order([columns.from_numbers(key, pa.int64()) for key in (places, turns)], len(rows))


@_in_pieces
def merged(first: pa.Array, second: pa.Array) -> pa.Array:
    """Objects are merged key by key and arrays are joined. Elsewhere the second value wins."""
    levels: list[_Merge] = []
    while len(first) or not levels:
        levels.append(_Merge(first, second))
        first, second = levels[-1].clashing
    result = first
    for level in reversed(levels):
        result = level.finished(result)
    return result


class _Merge:
    """One level of a merge. It needs the merged values of the members that both sides have."""

    def __init__(self, first: pa.Array, second: pa.Array) -> None:
        left, right = Values.stored(first), Values.stored(second)
        self._objects = left.are(Kind.OBJECT) & right.are(Kind.OBJECT)
        arrays = left.are(Kind.ARRAY) & right.are(Kind.ARRAY)
        self._others = second
        if arrays.any():
            self._others = pc.if_else(pa.array(arrays), _concatenated(first, second), second)
        sides = [Children.of(side.where(self._objects)) for side in (left, right)]
        owners = np.concatenate([side.owners for side in sides])
        keys = pa.concat_arrays([side.keys for side in sides])
        self._values = pa.concat_arrays([side.values.json() for side in sides])
        kinds = np.concatenate([side.values.kinds for side in sides])
        groups = group_rows([columns.from_numbers(owners, pa.int64()), keys], len(keys))
        earlier, later = groups.first_rows, groups.first_rows.copy()
        later[groups.ids[len(sides[0].owners) :]] = np.arange(len(sides[0].owners), len(keys))
        nested = (
            (earlier != later) & (kinds[earlier] == kinds[later]) & (kinds[later] >= Kind.ARRAY)
        )
        self.clashing = tuple(columns.take(self._values, at[nested]) for at in (earlier, later))
        later[nested] = len(keys) + np.arange(np.count_nonzero(nested))
        order = np.argsort(owners[earlier], kind="stable")
        self._offsets = _offsets_of(owners[earlier], len(first))
        self._keys, self._chosen = columns.take(keys, earlier[order]), later[order]

    def finished(self, clashes: pa.Array) -> pa.Array:
        values = columns.take(pa.concat_arrays([self._values, clashes]), self._chosen)
        objects = objects_of(self._offsets, self._keys, values)
        return pc.if_else(pa.array(self._objects), objects, self._others)


def _concatenated(first: pa.Array, second: pa.Array) -> pa.Array:
    head, tail = (
        pc.binary_replace_slice(first, -1, 1 << 62, ","),
        pc.binary_replace_slice(second, 0, 1, ""),
    )
    both = pc.if_else(pc.equal(second, "[]"), first, joined(head, tail))
    return pc.if_else(pc.equal(first, "[]"), second, both)
