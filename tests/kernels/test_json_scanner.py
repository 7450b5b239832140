import base64
import datetime as dt
import decimal
import json
import random

import pyarrow as pa
import pytest
from json_samples import KEYS, compact, damaged, is_valid, random_object, random_value, spelled

from segments.json.records import Layout, RecordScanner
from segments.json.values import MAX_DEPTH, Kind, Values
from segments.json.writing import base64_text, to_json


def parsed(*texts):
    return Values.parse(pa.array(texts, pa.large_binary()))


def read_stream(layout, data, step, max_rows=1000):
    """Each record with its fields, and where each malformed one starts."""
    scanner, records, faults = RecordScanner(layout, KEYS), [], []
    done, end = 0, min(step, len(data))
    while True:
        final = end == len(data)
        found = scanner.scan(data[done:end], final, max_rows)
        texts = [values.json().to_pylist() for values in (found.whole, *found.fields.values())]
        records += zip(*texts, strict=True)
        faults += [done + fault.start for fault in found.malformed]
        done += found.consumed
        if (final and done == len(data)) or (faults and layout is not Layout.LINES):
            return records, faults
        end = min(end + step, len(data))


def with_fields(value):
    fields = value if isinstance(value, dict) else {}
    return (compact(value), *(compact(fields.get(key)) for key in KEYS))


@pytest.mark.parametrize("step", [1, 37, 10**6])
@pytest.mark.parametrize("layout", Layout)
def test_a_stream_gives_the_same_records_wherever_it_is_cut(layout, step):
    rng = random.Random(step)
    values = [random_value(rng) for _ in range(min(20 * step, 500))]
    texts = [spelled(rng, value, multiline=layout is not Layout.LINES) for value in values]
    text = {
        Layout.LINES: "\n" + "\r\n".join(texts),
        Layout.VALUES: " ".join(texts),
        Layout.ARRAY: " [ " + " ,\n".join(texts) + "]\n",
    }[layout]
    assert read_stream(layout, text.encode(), step, 7) == (list(map(with_fields, values)), [])


@pytest.mark.parametrize("step", [61, 10**6])
def test_malformed_lines_are_reported_and_leave_nothing_in_the_good_ones(step):
    rng = random.Random(1)
    lines = [
        damaged(rng, spelled(rng, random_object(rng)).encode()) for _ in range(min(step, 3000))
    ]
    records, faults = read_stream(Layout.LINES, b"\n".join(lines), step)
    good, bad, start = [], [], 0
    for line in lines:
        if is_valid(line):
            good.append(json.loads(line))
        else:
            bad.append(start + len(line) - len(line.lstrip(b" \t")))
        start += len(line) + 1
    assert faults == bad
    for record, value in zip(records, good, strict=True):
        assert [text and json.loads(text) for text in record] == [value, *map(value.get, KEYS)]


@pytest.mark.parametrize("step", [1, 100])
@pytest.mark.parametrize(
    ("text", "rows", "is_whole"),
    [
        (b"", 0, True),
        (b" [ ] ", 0, True),
        (b"[1]", 1, True),
        (b"[", 0, False),
        (b"[1", 0, False),
        (b"[1,", 1, False),
        (b"[1, ]", 1, False),
        (b"[1 2]", 0, False),
        (b"[1] [2]", 1, False),
        (b"[]x", 0, False),
        (b"{}", 0, False),
    ],
)
def test_the_ends_of_a_top_level_array(text, rows, is_whole, step):
    records, faults = read_stream(Layout.ARRAY, text, step)
    assert (len(records), not faults) == (rows, is_whole)


def test_validity_agrees_with_python():
    rng = random.Random(2)
    texts = [damaged(rng, spelled(rng, random_value(rng, 2), True).encode()) for _ in range(30_000)]
    texts += [b'"%c%c\x80\x80"'[: 5 + n] % (a, b) + b'"' for a in range(0xC0, 0x100)
              for b in range(0x78, 0xC8, 8) for n in range(3)]  # fmt: skip
    texts += (
        rb'"\ud800" "\udc00" "\ud800\u0041" "\ud800\n" "\u12" - 01 -01 1. .5 1e 1.e1 NaN'.split()
    )
    accepted = (~parsed(*texts).are(Kind.MISSING)).tolist()
    assert [t for t, ok in zip(texts, accepted, strict=True) if ok != is_valid(t)] == []


def test_scalars_keep_their_kind_and_text():
    rng = random.Random(3)
    texts = [spelled(rng, random_value(rng, 0)) for _ in range(2000)]
    texts += ["9007199254740993.0000001", "2.2250738585072011e-308", "1e999", "-1E-999", "-0"]
    values, expected = parsed(*map(str.encode, texts)), list(map(json.loads, texts))
    assert values.are(Kind.INTEGER).tolist() == [
        type(v) is int and -(2**63) <= v < 2**63 for v in expected
    ]
    assert values.are(Kind.NUMBER).tolist() == [type(v) is float for v in expected]
    assert values.booleans().to_pylist() == [v if type(v) is bool else None for v in expected]
    assert values.text().to_pylist() == [
        v if v is None or type(v) is str else text for v, text in zip(expected, texts, strict=True)
    ]


def test_nesting_is_limited():
    nested = [b"[" * depth + b"]" * depth for depth in (MAX_DEPTH, MAX_DEPTH + 1)]
    found = RecordScanner(Layout.LINES, []).scan(b"\n".join(nested), final=True)
    assert found.rows == 1
    assert [fault.reason for fault in found.malformed] == ["values are nested more than 1,000 deep"]


def test_other_fields_are_noticed_and_the_last_of_two_keys_counts():
    found = RecordScanner(Layout.LINES, ["a"]).scan(b'{"a":1,"\\u0061":2}\n{"b":{"a":3}}', True)
    assert found.has_other_fields.tolist() == [False, True]
    assert found.fields["a"].text().to_pylist() == ["2", None]


def test_dense_arrays_are_listed_whole():
    offsets, elements = parsed(b"[" + b"1," * 999 + b"2]", b"3", b"[4]").elements()
    assert offsets.tolist() == [0, 1000, 1000, 1001]
    assert elements.text().to_pylist() == ["1"] * 999 + ["2", "4"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([1.0, -0.5, 1e300, float("nan"), -float("inf")]),
         ["1.0", "-0.5", "1e+300", '"NaN"', '"-Infinity"']),
        (pa.array(['a"\n\x01é'], pa.string_view()), ['"a\\"\\n\\u0001é"']),
        (pa.array(["x", "x", "y"]).dictionary_encode(), ['"x"', '"x"', '"y"']),
        (pa.array([0, 1500], pa.timestamp("us", "Asia/Tokyo")),
         ['"1970-01-01T00:00:00.000Z"', '"1970-01-01T00:00:00.001500Z"']),
        (pa.array([dt.date(2020, 2, 29)]), ['"2020-02-29"']),
        (pa.array([decimal.Decimal("12345678901234567890.10")]), ["12345678901234567890.10"]),
        (pa.array([{"a": [True, None], "b": {"c": b"hi"}}, {"a": [], "b": None}]),
         ['{"a":[true,null],"b":{"c":"aGk="}}', '{"a":[],"b":null}']),
        (pa.array([[(1, "x"), (2, None)], []], pa.map_(pa.int8(), pa.string())),
         ['{"1":"x","2":null}', "{}"]),
        (pa.array([[1, 2]], pa.list_(pa.uint8(), 2)), ["[1,2]"]),
        (pa.array(['{ "a" : 1 }'], pa.json_()), ['{"a":1}']),
    ],
)  # fmt: skip
def test_any_column_becomes_json(column, expected):
    padded = pa.concat_arrays([column, pa.nulls(1, column.type), column])
    assert to_json(padded.slice(len(column))).to_pylist() == [None, *expected]
    assert to_json(column.slice(0, 0)).to_pylist() == []


def test_base64_agrees_with_python():
    values = [random.Random(size).randbytes(size) for size in range(10)]
    found = base64_text(pa.array([None, *values], pa.large_binary()))
    assert found.to_pylist() == [None, *(base64.b64encode(value).decode() for value in values)]
