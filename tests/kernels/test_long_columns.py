"""Kernels that only long columns reach agree with plain NumPy and Python."""

import numpy as np
import pyarrow as pa
import pytest

from msq.functions.integer_arithmetic import Operator, unless_risky
from segments import columns
from segments.bitmaps import true_rows
from segments.calendar.steps import counts_in_cycle, multiples_below
from segments.code_sort import CodeSort
from segments.numbering import IntegerNumbering

ROWS = 40_001


@pytest.mark.parametrize("share", [0, 0.001, 0.05, 0.5, 1])
def test_true_rows(share):
    flags = np.random.default_rng(0).random(ROWS) < share
    flags[9000:17_000] = share > 0.01
    assert np.array_equal(true_rows(flags), np.flatnonzero(flags))


@pytest.mark.parametrize("rows", [0, 1, 5000, 600_000])
@pytest.mark.parametrize("sparseness", [1, 100, None])
def test_integers_are_numbered_as_they_come_and_are_found_again(rows, sparseness):
    rng, space = np.random.default_rng(rows), sparseness and sparseness * (rows + 999)
    keys = rng.choice(rng.integers(0, space or 2**63, rows + 1), rows)
    numbering = IntegerNumbering(keys, space)
    assert np.array_equal(numbering.first_rows, np.sort(np.unique(keys, return_index=True)[1]))
    distinct = keys[numbering.first_rows]
    assert np.array_equal(distinct[numbering.ids], keys)
    sought = np.append(keys[::7], rng.integers(0, space or 2**63, 999))
    found = numbering.lookup(sought)
    assert np.array_equal(found >= 0, np.isin(sought, keys))
    assert np.array_equal(distinct[found[found >= 0]], sought[found >= 0])


def test_a_code_sort_is_stable_for_every_kind_of_column():
    rng = np.random.default_rng(0)
    numbers, codes = rng.integers(0, 999, ROWS), rng.integers(0, 256, ROWS, np.int32)
    text = pa.array(["é" * (n % 40) + str(n)[: n % 3] for n in numbers], pa.large_string())
    sort, order = CodeSort(codes, 256), np.argsort(codes, kind="stable")
    assert np.array_equal(sort.sizes, np.bincount(codes))
    for column in (
        *map(pa.array, (numbers, numbers / 8, numbers.astype(np.float32), numbers > 500)),
        *(pa.array(numbers, mask=numbers < cut) for cut in (100, 1000)),
        *(text, text.dictionary_encode(), text.view(pa.large_binary())),
    ):
        found = sort.sorted([column[:3], column[3:30_000], column[30_000:]])
        assert found.to_pylist() == column.take(order).to_pylist()


@pytest.mark.parametrize("used", [3, 900, 10**6])
def test_pieces_of_large_dictionaries_join(used):
    rng, pieces = np.random.default_rng(0), []
    for start in (0, 500, 99_000):
        values = pa.array(map(str, range(start, start + 100_000)), pa.large_string())
        for rows in (5000, 300):
            codes = rng.integers(0, used, rows) * 7 % len(values)
            pieces.append(columns.from_codes(codes, values, rng.random(rows) < 0.9))
    assert columns.concat(pieces).to_pylist() == [v for each in pieces for v in each.to_pylist()]


def toward_zero(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


EXACT = {
    Operator.ADD: int.__add__,
    Operator.SUBTRACT: int.__sub__,
    Operator.MULTIPLY: int.__mul__,
    Operator.DIVIDE: toward_zero,
    Operator.REMAINDER: lambda x, y: x - y * toward_zero(x, y),
}


@pytest.mark.parametrize("operator", Operator)
def test_quick_arithmetic_is_exact_or_declines(operator):
    rng, answered = np.random.default_rng(0), 0
    for _ in range(300):
        limits = [1 << int(bits) for bits in rng.choice([2, 20, 31, 32, 52, 53, 62, 63], 2)]
        left, right = (
            rng.permutation([-limit, limit - 1, *rng.integers(-limit, limit, 70).tolist()])
            for limit in limits
        )
        left, right = [(left, right), (left[:1], right), (left, right[:1])][rng.integers(3)]
        if (results := unless_risky(operator, left, right)) is not None:
            operands = (each.tolist() for each in np.broadcast_arrays(left, right))
            assert results.tolist() == list(map(EXACT[operator], *operands))
            answered += 1
    assert 50 < answered < 300


@pytest.mark.parametrize("length", [1, 1000, 60_000_000, 7 * 86_400_000_000 + 1])
@pytest.mark.parametrize("span", [10**7, 2**50 - 2**45, 2**58])
def test_times_are_divided_exactly_beside_every_boundary(length, span):
    rng = np.random.default_rng(0)
    times = (rng.integers(0, span, 3000) - 10**15) // length * length + rng.integers(-1, 2, 3000)
    ends = int(times.min()), int(times.max())
    for phase in (0, 1, -12_345):
        expected = times - (times - phase) % length
        assert np.array_equal(multiples_below(times, *ends, length, phase), expected)
    assert np.array_equal(counts_in_cycle(times, *ends, length, 24), times // length % 24)
