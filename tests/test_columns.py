"""Taking rows gives what Arrow's own take does."""

import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import msq
from segments import columns
from segments.types import BIGINT, VARCHAR, array_of


def random_value(rng, kind, longest, nulls):
    if rng.random() < nulls:
        return None
    if kind.element is not None:
        inner = nulls if longest % 2 else 0
        return [random_value(rng, kind.element, longest, inner) for _ in range(rng.randrange(12))]
    return rng.randrange(99) if kind == BIGINT else rng.randbytes(rng.randrange(longest)).hex()


@pytest.mark.parametrize(
    "kind",
    [BIGINT, VARCHAR, array_of(VARCHAR), array_of(BIGINT), array_of(array_of(VARCHAR))],
    ids=str,
)
@pytest.mark.parametrize("nulls", [0, 0.2])
def test_take(kind, nulls):
    rng = random.Random(0)
    for longest in (1, 2, 9, 10, 33, 50):
        values = [random_value(rng, kind, longest, nulls) for _ in range(rng.choice([9, 90]))]
        column = columns.from_values(values, kind)[3:]
        rows = np.array([rng.randrange(-1, len(column)) for _ in range(500)])
        found = columns.take_or_null(column, rows)
        found.validate(full=True)
        assert found.equals(column.take(pa.array(rows, mask=rows < 0)))
        rows = rows[rows >= 0].astype(np.uint32)
        assert columns.take(column, rows).equals(column.take(rows))


@pytest.mark.parametrize("seed", range(8))
def test_coded_pieces_are_joined_and_taken_by_value(seed):
    rng, pieces = random.Random(seed), []
    for _ in range(9):
        nulls = rng.choice([0, 0.3, 1])
        values = [random_value(rng, VARCHAR, 2, nulls) for _ in range(rng.choice([2, 300]))]
        coded = columns.from_values(values, VARCHAR).dictionary_encode()
        pieces += [coded[1:70], coded[70:]]
    whole, expected = columns.concat(pieces), [v for piece in pieces for v in piece.to_pylist()]
    assert whole.to_pylist() == expected
    rows = np.array(rng.choices(range(len(expected) - 3), k=200))
    assert columns.take(whole[3:], rows).to_pylist() == [expected[3 + row] for row in rows]


@pytest.mark.parametrize("kind", [pa.float64(), pa.date32(), pa.bool_(), "codes"], ids=str)
@pytest.mark.parametrize("nulls", [False, True])
def test_take_from_a_column_too_long_for_the_cache(kind, nulls):
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 3, 2_200_000, np.int32)
    codes = pa.array(numbers, mask=numbers == 1 if nulls else None)
    texts = columns.from_values(["a", "b", "c"], VARCHAR)
    column = pa.DictionaryArray.from_arrays(codes, texts) if kind == "codes" else codes.cast(kind)
    rows = rng.integers(0, len(numbers) - 5, 1000)
    assert columns.take(column[5:], rows).equals(column[5:].take(rows))


def test_a_constant_text_needs_no_kernel(tmp_path):
    script = (
        f"import sys, msq; db = msq.connect({str(tmp_path)!r}, ray='off');"
        "print(db.sql(\"SELECT 'a'\").to_arrow()[0][0], 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "a False\n"


def test_long_lists_of_integers_are_sorted(tmp_path):
    numbers = "(SELECT * FROM UNNEST(?) AS t(n))"
    values = [(n * 7919) % 1000 - 500 for n in range(3000)]
    with msq.connect(tmp_path, ray="off") as db:
        sql = f"SELECT ARRAY_AGG(DISTINCT n) FROM {numbers} GROUP BY n < 0 ORDER BY MIN(n)"
        found = db.sql(sql, [values]).to_arrow()[0].to_pylist()
    assert found == [list(range(-500, 0)), list(range(500))]
