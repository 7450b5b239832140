"""Grouping, lookup, hashing and sorting agree with plain Python on awkward values."""

import math
import random
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from support import AWKWARD_VALUES, random_values

from segments import columns
from segments.keys import KeyIndex, group_rows, hash_rows
from segments.numbering import hash_texts
from segments.sorting import sort_order
from segments.text_order import extreme_texts


def comparable(value):
    if value is None:
        return (0,)
    if isinstance(value, tuple):
        return (1, tuple(map(comparable, value)))
    if isinstance(value, float) and math.isnan(value):
        return (2,)
    return (1, value.encode() if isinstance(value, str) else value)


def random_keys(rng, types, count):
    values = [random_values(rng, kind, count + 1) for kind in types]
    arrays = [columns.from_values(column, kind) for column, kind in zip(values, types, strict=True)]
    arrays = [
        array.dictionary_encode() if columns.is_text(array) and rng.random() < 0.5 else array
        for array in arrays
    ]
    rows = [tuple(map(comparable, row)) for row in zip(*values, strict=True)]
    return [array.slice(1) for array in arrays], rows[1:]


@pytest.mark.parametrize("seed", range(60))
def test_keys_are_grouped_found_and_hashed_by_value(seed):
    rng = random.Random(seed)
    types = rng.choices(list(AWKWARD_VALUES), k=rng.randint(1, 4))
    arrays, rows = random_keys(rng, types, rng.choice([0, 1, 40, 3000]))
    others, other_rows = random_keys(rng, types, 500)
    numbers = {}
    expected = [numbers.setdefault(row, len(numbers)) for row in rows]

    index = KeyIndex(arrays, len(rows))
    assert index.groups.ids.tolist() == expected
    assert index.groups.ids[index.groups.first_rows].tolist() == list(range(len(numbers)))
    found = index.lookup(others, 500)
    assert found.tolist() == [numbers.get(row, -1) for row in other_rows]
    group_hashes = hash_rows(arrays, len(rows))[index.groups.first_rows]
    assert np.array_equal(hash_rows(others, 500)[found >= 0], group_hashes[found[found >= 0]])


@pytest.mark.parametrize("seed", range(60))
def test_sort_is_stable_in_every_direction(seed):
    rng = random.Random(seed)
    types = rng.choices(list(AWKWARD_VALUES), k=rng.randint(1, 4))
    arrays, rows = random_keys(rng, types, rng.choice([0, 1, 2, 40, 3000]))
    descending = [rng.random() < 0.5 for _ in types]
    nulls_first = [rng.random() < 0.5 for _ in types]
    expected = list(range(len(rows)))
    for at in reversed(range(len(types))):
        expected.sort(key=lambda row, at=at: rows[row][at], reverse=descending[at])
        expected.sort(key=lambda row, at=at: (rows[row][at] == (0,)) != nulls_first[at])
    assert sort_order(arrays, len(rows), descending, nulls_first).tolist() == expected


def related_texts(rng, count):
    """Many are equal, begin alike, or begin with another, at every length around a word's."""
    stems = ["".join(rng.choices("\0aé", k=rng.randrange(40))) for _ in range(rng.choice([1, 30]))]
    start = rng.choice(["", "x" * 50])
    return [
        start
        + rng.choice(stems)[: rng.randrange(40)]
        + "".join(rng.choices("\0b", k=rng.randrange(8)))
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_texts_are_sorted_within_the_ties_of_the_key_before(seed):
    rng, count, descending = random.Random(seed), 5000, seed % 2 == 1
    groups = rng.choice([1, 3, 2000])
    rows = [(rng.randrange(groups), text.encode()) for text in related_texts(rng, count)]
    flags, texts = zip(*rows, strict=True)
    keys = [pa.array(flags), pa.array(texts, pa.large_binary())]
    expected = sorted(range(count), key=rows.__getitem__, reverse=descending)
    assert sort_order(keys, count, [descending] * 2).tolist() == expected


@pytest.mark.parametrize("seed", range(6))
def test_the_extreme_texts_of_each_block_are_found(seed):
    texts = [text.encode() for text in related_texts(random.Random(seed), 3000)]
    blocks = np.array([*pairwise([0, 1, 3, *range(10, 1000, 30), 3000])])
    found, rows = np.empty_like(blocks), np.arange(3000)
    extreme_texts(*columns.text_parts(pa.array(texts, pa.large_binary())), rows, blocks, found)
    expected = [(min(texts[start:stop]), max(texts[start:stop])) for start, stop in blocks]
    assert [(texts[least], texts[greatest]) for least, greatest in found] == expected


def test_wide_keys_do_not_overflow_into_each_other():
    values = pa.array([0, 2**31 - 2, 0, 2**31 - 2, 5])
    groups = KeyIndex([values] * 4 + [pa.array([1, 1, 1, 2, 1])], 5).groups
    assert groups.ids.tolist() == [0, 1, 0, 2, 3]


@pytest.mark.parametrize("seed", range(16))
def test_many_groups_are_split_by_their_other_keys(seed):
    rng, rows = random.Random(seed), 40_000
    numbers = np.random.default_rng(seed)
    leading = numbers.integers(0, rng.choice([50, 9000, 10**6]), rows)
    first = pa.array(leading * rng.choice([1, 10**12]), mask=leading % 97 == seed)
    types = rng.choices([k for k in AWKWARD_VALUES if k.element is None], k=rng.randint(1, 3))
    arrays, pool = random_keys(rng, types, 300)
    chosen = np.where(numbers.random(rows) < rng.choice([0, 0.1]), np.arange(rows), leading) % 300
    first = first.cast(pa.large_string()) if seed % 4 == 0 else first
    groups = group_rows([first, *(array.take(chosen) for array in arrays)], rows)
    seen = {}
    keys = zip(first.to_pylist(), map(pool.__getitem__, chosen), strict=True)
    assert groups.ids.tolist() == [seen.setdefault(key, len(seen)) for key in keys]
    assert groups.first_rows.tolist() == np.unique(groups.ids, return_index=True)[1].tolist()


def test_texts_with_one_hash_stay_apart(monkeypatch):
    def weak(offsets, data, seed):
        hashes = hash_texts(offsets, data, seed)
        return hashes if seed else np.maximum(hashes, -1)  # Those of long texts are negative.

    monkeypatch.setattr("segments.numbering.hash_texts", weak)
    texts = pa.array(["a" * 40, "a" * 39 + "b", "a" * 40, "", "b" + "a" * 39], pa.large_string())
    assert group_rows([texts], 5).ids.tolist() == [0, 1, 0, 2, 3]
    assert KeyIndex([texts[:1]], 1).lookup([texts], 5).tolist() == [0, -1, 0, -1, -1]
