import json

import pytest
from ingest_support import everything, extern, quoted, rejects_of, types_of, warnings_of, written
from support import fails, rows

from ingest.formats import blocks
from ingest.formats.lenient_json import Standardizer

RECORDS = [{"id": n, "name": f"é{n}\n", "tags": ["a", "b"][: n % 3]} for n in range(200)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FORMS = {
    "lines": LINES,
    "windows": "\ufeff" + LINES.replace("\n", "\r\n\r\n").rstrip(),
    "array": json.dumps(RECORDS),
    "pretty array": json.dumps(RECORDS, indent=2),
    "array by lines": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]\n",
    "pretty": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "side by side": LINES.replace("\n", ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_gives_the_same_rows(db, tmp_path, monkeypatch, form):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500)
    monkeypatch.setattr(blocks, "HEAD_BYTES", 300)
    source = quoted(written(tmp_path / "a.json", FORMS[form]))
    assert everything(db, source, rowsPerTask=30) == [tuple(each.values()) for each in RECORDS]


def test_inferred_types(db, tmp_path):
    first = {"i": 1, "d": 1, "s": "12", "b": True, "t": "2024-01-01T00:00:00Z", "big": 2**70}
    second = {"d": 1e22, "a": [1, 2.5], "o": {"k": 1}, "m": [[1]], "s": "", "none": None}
    path = written(tmp_path / "a.json", f"{json.dumps(first)}\n{json.dumps(second)}\n")
    kinds = ["BIGINT", "DOUBLE", "VARCHAR", "BOOLEAN", "TIMESTAMP", "VARCHAR", "DOUBLE ARRAY"]
    kinds += ["COMPLEX<json>", "COMPLEX<json>", "VARCHAR"]
    assert types_of(db, quoted(path)) == dict(zip(first | second, kinds, strict=True))
    assert rows(db, f"SELECT big, s FROM {quoted(path)}") == [(str(2**70), "12"), (None, "")]


def test_a_late_key_and_a_late_object(db, tmp_path):
    path = written(tmp_path / "a.json", '{"a": 1}\n' * 150_000 + '{"a": {"x": 1}, "late": 2}\n')
    found = everything(db, quoted(path))
    assert (found[0], found[-1]) == (("1", None), ('{"x":1}', 2))


def test_declared_types_take_what_converts_without_loss(db, tmp_path):
    text = (
        '{"n": "12", "s": 1.50, "a": 3, "m": "x", "Case": 1}\n'
        '{"n": 12.0, "s": true, "a": [true, "2", null], "m": ["y", 1], "Case": 2}\n'
        '{"n": true, "s": {"k": 1}, "a": []}\n'
    )
    columns = 'n BIGINT, s VARCHAR, a BIGINT ARRAY, m VARCHAR, "case" BIGINT'
    assert everything(db, extern(written(tmp_path / "a", text), "json", columns)) == [
        (12, "1.50", [3], ["x"], 1),
        (12, "true", [1, 2, None], ["y", "1"], 2),
        (1, '{"k":1}', [], None, None),
    ]


def test_a_misspelt_column_is_reported(db, tmp_path):
    source = extern(written(tmp_path / "a", LINES), "json", "id BIGINT, nmae VARCHAR")
    assert 'Did you mean "name"?' in warnings_of(db, source)


def test_bad_lines(db, tmp_path):
    text = '{"n": 1\n{"n": 2}\n[3]\n{"n": "x"}\n\n{"n": [4]}\n{"n": 5}\n'
    source = extern(written(tmp_path / "a", text), "json", "n BIGINT")
    rejects = [(1, None, '{"n": 1'), (3, None, "[3]"), (4, "n", "x"), (6, "n", "[4]")]
    assert rejects_of(db, source) == (2, rejects)


@pytest.mark.parametrize("form", ["lines", "array", "pretty"])
def test_a_file_cut_short_is_an_error_whatever_is_allowed(db, tmp_path, form):
    source = quoted(written(tmp_path / "a.json", FORMS[form][:-10]))
    error = fails(db, f"SELECT * FROM {source}", maxParseExceptions=-1)
    assert error.code == "CannotParseExternalData" and "a.json" in error.message


NESTED = {"a": {"b": [1, 2, 3], "c": [{"x": 5}, {"x": 7}], "k.k": "dot"}, "z": "top"}


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ({"type": "path", "expr": "$.a.b[1]"}, 2),
        ({"type": "path", "expr": "$.a['k.k']"}, "dot"),
        ({"type": "path", "expr": "$.nowhere.b"}, None),
        ({"type": "path", "expr": "$.a.c[*].x"}, [5, 7]),
        ({"type": "path", "expr": "$.a.c[?(@.x > 5)].x"}, [7]),
        ({"type": "path", "expr": "$.a.b.length()"}, 3),
        ({"type": "path", "expr": "$.a.b.avg()"}, 2.0),
        ({"type": "path", "expr": "$.a.b.append(4)"}, [1, 2, 3, 4]),
        ({"type": "path", "expr": '$.concat($.z, "-", $.a.b[0])'}, "top-1"),
        ({"type": "jq", "expr": ".a.b[-1]"}, 3),
        ({"type": "jq", "expr": ".a.c | map(.x) | add"}, 12),
        ({"type": "jq", "expr": "[$ENV.PATH, env.PATH] | map(values) | length"}, 0),
        ({"type": "tree", "nodes": ["a", "b"]}, [1, 2, 3]),
    ],
)
def test_flatten_spec(db, tmp_path, field, expected):
    spec = {"useFieldDiscovery": False, "fields": ["z", {"name": "f", **field}]}
    source = extern(written(tmp_path / "a.json", json.dumps(NESTED)), {"flattenSpec": spec})
    assert everything(db, source) == [("top", expected)]


def test_a_flattened_field_hides_a_discovered_one(db, tmp_path):
    spec = {"fields": [{"name": "a", "type": "path", "expr": "$.a.b[0]"}]}
    path = written(tmp_path / "a.json", json.dumps(NESTED))
    assert everything(db, extern(path, {"flattenSpec": spec})) == [(1, "top")]
    assert everything(db, extern(path, {"flattenSpec": spec}, "z VARCHAR, a DOUBLE")) == [
        ("top", 1.0)
    ]


def test_records_with_many_sparse_keys(db, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_CELLS", 500)
    path = written(tmp_path / "a.json", "".join(f'{{"k{n // 2}": {n}}}\n' for n in range(100)))
    expected = [tuple(n if key == n // 2 else None for key in range(50)) for n in range(100)]
    assert everything(db, quoted(path)) == expected


def test_a_late_key_can_be_named_and_is_not_reported_as_absent(db, tmp_path):
    path = written(tmp_path / "a.json", '{"a": 1}\n' * 200_000 + '{"late": 2}\n')
    assert rows(db, f"SELECT SUM(late) FROM {quoted(path)}") == [(2,)]
    source = extern(path, "json", "a BIGINT, late BIGINT, never BIGINT")
    [warning] = db.sql(f"SELECT SUM(a) FROM {source}").report.warnings
    assert '"never" appears in no record' in warning


@pytest.mark.parametrize(
    ("feature", "record", "expected"),
    [
        ("ALLOW_COMMENTS", '/* a\n"b */ {"a": "//x"} // c', "//x"),
        ("ALLOW_YAML_COMMENTS", '{"a": "#"} # it\'s', "#"),
        ("ALLOW_SINGLE_QUOTES", r"""{'a': 'it\'s "x"\n'}""", 'it\'s "x"\n'),
        ("ALLOW_UNQUOTED_CONTROL_CHARS", '{"a": "x\ty"}', "x\ty"),
        ("ALLOW_BACKSLASH_ESCAPING_ANY_CHARACTER", r'{"a": "\q\\q"}', "q\\q"),
        ("ALLOW_UNQUOTED_FIELD_NAMES", '{a: "b: c"}', "b: c"),
        ("ALLOW_NON_NUMERIC_NUMBERS", '{"a": -Infinity}', "-Infinity"),
        ("ALLOW_NUMERIC_LEADING_ZEROS", '{"a": -00100.05e-01}', "-100.05e-01"),
        ("ALLOW_TRAILING_COMMA", '{\n "a": ",}",\n}', ",}"),
    ],
)
def test_feature_spec(db, tmp_path, feature, record, expected):
    text = f"{record}\n" * 3
    format = {"type": "json", "featureSpec": {feature: True}}
    source = extern(written(tmp_path / "a.json", text), format, "a VARCHAR")
    assert everything(db, source) == [(expected,)] * 3
    whole, in_chunks = (Standardizer(frozenset([feature])) for _ in range(2))
    chunks = [*(character.encode() for character in text), b""]
    assert b"".join(map(in_chunks, chunks)) == whole(text.encode()) + whole(b"")
