"""The JSON functions beside plain Python, on stored columns with and without sub-columns."""

import json
import random
from itertools import pairwise

import pyarrow as pa
import pytest
from json_samples import KEYS, compact, random_object, random_value, spelled
from support import fails, load, rows, value

from segments.json.paths import format_path
from segments.json.splitting import MAX_PATHS
from segments.json.values import MAX_DEPTH


def store(db, name, texts, first_id=0):
    ids = range(first_id, first_id + len(texts))
    load(db, f"{name}_text", pa.table({"id": ids, "text": pa.array(texts, pa.string())}))
    select = f"SELECT id, PARSE_JSON(text) AS j FROM {name}_text WHERE id >= {first_id}"
    db.sql(f"INSERT INTO {name} {select} PARTITIONED BY ALL CLUSTERED BY id")


def store_segments(db, name, segments):
    first_id = 0
    for documents in segments:
        store(db, name, list(map(compact, documents)), first_id)
        first_id += len(documents)


def literal(path):
    return "'" + format_path(path).replace("'", "''") + "'"


def at(document, path):
    for step in path:
        if isinstance(step, str):
            document = document.get(step) if isinstance(document, dict) else None
        elif isinstance(document, list) and -len(document) <= step < len(document):
            document = document[step]
        else:
            return None
    return document


def scalar_text(found):
    if isinstance(found, list | dict):
        return None
    return found if isinstance(found, str) else compact(found)


def keys(found):
    if isinstance(found, list):
        return list(map(str, range(len(found))))
    return list(found) if isinstance(found, dict) else None


def leaves(found, path=()):
    if isinstance(found, dict):
        return [leaf for key, child in found.items() for leaf in leaves(child, (*path, key))]
    if isinstance(found, list) and any(isinstance(child, list | dict) for child in found):
        return [leaf for index, child in enumerate(found) for leaf in leaves(child, (*path, index))]
    return [format_path(path)]


def merged(first, second):
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: merged(first.get(key), child) for key, child in second.items()}
    return first + second if isinstance(first, list) and isinstance(second, list) else second


@pytest.mark.parametrize("distinct", [30, 600])
def test_functions_agree_with_python(db, distinct):
    rng = random.Random(distinct)
    choices = [rng.choice([random_object, random_value])(rng) for _ in range(distinct)]
    documents = rng.choices(choices, k=600)
    store(db, "t", [spelled(rng, document, multiline=True) for document in documents])
    whole = rows(db, "SELECT TO_JSON_STRING(j), JSON_PATHS(j) FROM t ORDER BY id")
    assert [(text, sorted(paths)) for text, paths in whole] == [
        (compact(document), sorted(leaves(document))) for document in documents
    ]
    steps = [*KEYS, 0, 1, 5, -1]
    for path in [(), *zip(steps), *(rng.choices(steps, k=2) for _ in range(20))]:
        calls = (f"JSON_{name}(j, {literal(path)})" for name in ("VALUE", "QUERY", "KEYS"))
        assert rows(db, f"SELECT {', '.join(calls)} FROM t ORDER BY id") == [
            (scalar_text(found), compact(found), keys(found))
            for found in (at(document, path) for document in documents)
        ], path
    pairs = "t a JOIN t b ON a.id + 1 = b.id"
    assert rows(db, f"SELECT JSON_MERGE(a.j, b.j) FROM {pairs} ORDER BY a.id") == [
        (None if a is None or b is None else compact(merged(a, b)),) for a, b in pairwise(documents)
    ]


def test_subcolumns_give_what_the_text_does_whatever_each_segment_holds(db):
    kinds = [
        [1, 5, -7, 2**63 - 1, 2**53 + 1],
        [0.5, 5, 1e22, -0.0, 2**63],
        ["5", "x", True, 5, [5], {"v": 5}],
        [None, {}],
    ]
    rng = random.Random(0)
    segments = [[{"v": rng.choice([None, *values])} for _ in range(40)] for values in kinds]
    rare = [{"v": 5}] + [{"other": number} for number in range(300)]
    crowded = [{f"k{key}": key for key in range(MAX_PATHS)} | {"v": 5}] * 3
    store_segments(db, "t", [*segments, rare, crowded, [None, None], [{"w": 1}]])
    store(db, "t", ['{"v": -0}', '{"v": 5}'], first_id=1000)
    parsed = "(SELECT id, PARSE_JSON(text) AS j FROM t_text)"
    for kind, five in [("VARCHAR", "'5'"), ("BIGINT", "5"), ("DOUBLE", "5"), ("BOOLEAN", "TRUE")]:
        read = f"JSON_VALUE(j, '$.v' RETURNING {kind})"
        for test in ["TRUE", f"{read} = {five}", f"{read} > {five}", f"{read} IS NULL"]:
            stored, computed = (
                rows(db, f"SELECT id, {read} FROM {source} WHERE {test} ORDER BY id")
                for source in ("t", parsed)
            )
            assert repr(stored) == repr(computed), test


@pytest.mark.parametrize(
    ("test", "count", "segments"),
    [
        ("JSON_VALUE(j, '$.user.name') = 'user 1'", 50, 1),
        ("JSON_VALUE(j, '$.n' RETURNING BIGINT) >= 120", 30, 1),
        ("JSON_VALUE(j, '$.n') < 60.5", 61, 2),
        ("JSON_VALUE(j, '$.n') = 60", 1, 1),
        ("JSON_VALUE(j, '$.n') IN (60, 61, 149)", 3, 2),
        ("JSON_VALUE(j, '$.list[0]' RETURNING DOUBLE) = 0.5", 50, 1),
        ("JSON_VALUE(j, '$.only2') IS NOT NULL", 50, 1),
        ("JSON_VALUE(j, '$.nowhere') = 'x'", 0, 0),
    ],
)
def test_a_filter_on_a_path_prunes_segments(db, test, count, segments):
    def event(part, row):
        user = {"name": f"user {part}"}
        return {"user": user, "n": 50 * part + row, "list": [part + 0.5], f"only{part}": True}

    store_segments(db, "t", [[event(part, row) for row in range(50)] for part in range(3)])
    result = db.sql(f"SELECT id FROM (SELECT id, j AS j FROM t) WHERE {test}")
    assert (result.to_arrow().num_rows, result.report.segments_read) == (count, segments)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT SUM(JSON_VALUE(k, '$.n')) FROM (SELECT j AS k FROM t ORDER BY id LIMIT 2)", 3),
        ("SELECT SUM(JSON_VALUE(b.j, '$.n')) FROM t a LEFT JOIN t b ON a.id + 1 = b.id", 6),
        ("SELECT COUNT(*) FROM t a, t b WHERE JSON_VALUE(a.j, '$.n') = JSON_VALUE(b.j, '$.m')", 2),
        ("WITH w AS (SELECT * FROM t WHERE id > 0) SELECT SUM(JSON_VALUE(a.j, '$.n') "
         "* JSON_VALUE(b.j, '$.m')) FROM w a JOIN w b ON a.id = b.id", 40),
        ("SELECT MAX(s) FROM (SELECT SUM(JSON_VALUE(j, '$.n')) OVER (ORDER BY id) s FROM t)", 7),
    ],
)  # fmt: skip
def test_a_path_is_read_through_other_operators_without_the_text(db, monkeypatch, query, expected):
    store(db, "t", [json.dumps({"n": n, "m": 2 * n}) for n in (1, 2, 4)])
    monkeypatch.delattr("segments.json.scanner.scan")
    assert value(db, query) == expected


def test_a_path_above_a_union_or_a_grouping_is_computed(db):
    store(db, "t", [json.dumps({"n": n}) for n in (1, 2, 2)])
    union = (
        "SELECT j FROM t WHERE JSON_VALUE(j, '$.n') = 1 UNION ALL SELECT PARSE_JSON('{\"n\":5}')"
    )
    assert value(db, f"SELECT SUM(JSON_VALUE(j, '$.n')) FROM ({union})") == 6
    assert value(db, "SELECT SUM(JSON_VALUE(j, '$.n')) FROM (SELECT DISTINCT j FROM t)") == 3


def test_values_at_the_nesting_limit_work_and_deeper_ones_are_refused(db):
    deepest = '{"a":' * MAX_DEPTH + "1" + "}" * MAX_DEPTH
    store(db, "t", [deepest])
    path = "$" + ".a" * MAX_DEPTH
    query = f"SELECT JSON_VALUE(j, '{path}'), JSON_PATHS(j), JSON_MERGE(j, j) FROM t"
    assert rows(db, query) == [("1", [path], deepest)]
    deeper = "INSERT INTO t SELECT id, JSON_OBJECT('a' : j) AS j FROM t PARTITIONED BY ALL"
    assert "nested more than 1,000 deep" in fails(db, deeper).message


def test_a_large_column_is_split_in_pieces_and_indexed(db):
    count = 40_000
    documents = [
        {"id": row, "pad": "x" * 60, "user": {"city": f"city {row % 97}"}, "odd": row % 2 or None}
        for row in range(count)
    ]
    store_segments(db, "t", [documents])
    query = """
        SELECT COUNT(*), SUM(JSON_VALUE(j, '$.id' RETURNING BIGINT)), COUNT(JSON_VALUE(j, '$.odd'))
        FROM t WHERE JSON_VALUE(j, '$.user.city') = 'city 5'"""
    ids = range(5, count, 97)
    assert rows(db, query) == [(len(ids), sum(ids), sum(row % 2 for row in ids))]
    again = "SELECT JSON_MERGE(j, '{}'), ARRAY_LENGTH(JSON_PATHS(j)) FROM t ORDER BY id"
    assert rows(db, again) == [(compact(document), 4) for document in documents]


def test_rewritten_segments_keep_their_subcolumns(db, monkeypatch):
    store_segments(db, "t", [[{"n": 1}, {"n": 2}], [{"n": 4}, {"n": "8"}]])
    db.sql("DELETE FROM t WHERE JSON_VALUE(j, '$.n') = 2")
    db.sql("ALTER TABLE t RENAME COLUMN j TO k; COMPACT TABLE t; CHECK TABLE t")
    monkeypatch.delattr("segments.json.scanner.scan")
    assert value(db, "SELECT SUM(JSON_VALUE(k, '$.n' RETURNING BIGINT)) FROM t") == 13


def test_a_column_named_like_a_subcolumn_stays_itself(db):
    select = """SELECT JSON_OBJECT('a' : 'inner') AS j, 'flat' AS "j.a AS VARCHAR" """
    db.sql(f"INSERT INTO t {select} PARTITIONED BY ALL")
    query = """SELECT JSON_VALUE(j, '$.a'), "j.a AS VARCHAR" FROM t"""
    assert rows(db, query) == [("inner", "flat")]


def test_doubles_are_exactly_rounded(db):
    rng = random.Random(4)
    texts = [
        f"{rng.getrandbits(70)}.{rng.getrandbits(20)}e{rng.randint(-345, 290)}" for _ in range(500)
    ]
    texts += ["9007199254740993.0000001", "9007199254740993", "2.2250738585072011e-308", "1e999"]
    store(db, "t", texts)
    for document, table in [("j", "t"), ("PARSE_JSON(text)", "t_text")]:
        query = f"SELECT JSON_VALUE({document}, '$' RETURNING DOUBLE) FROM {table} ORDER BY id"
        assert rows(db, query) == [(float(text),) for text in texts]
