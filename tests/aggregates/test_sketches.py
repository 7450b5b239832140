"""Sketches have the library's bytes and answers, and each side reads what the other wrote."""

import base64
import random
import struct

import datasketches as ds
import numpy as np
import pyarrow as pa
import pytest
from support import fails, load, rows, value

SCATTERED = {"rowsPerTask": 700, "memoryLimit": 100_000}
SIZES = [1, 2, 7, 8, 24, 25, 300, 390, 6000]


def literal(kind, blob):
    return f"DECODE_BASE64_COMPLEX('{kind}', '{base64.b64encode(blob).decode()}')"


def fed(sketch, values):
    for item in values:
        sketch.update(item)
    return sketch


def united(lg_k, *sketches):
    """A union forgets the order of its updates, so its estimate depends on its registers alone."""
    return fed(ds.hll_union(lg_k), sketches).get_result(ds.HLL_8)


def registers(sketch):
    return united(sketch.lg_config_k, sketch).serialize_compact()[40:]


def grouped(db, make):
    """Groups of many sizes, in which each value occurs twice."""
    groups = [[make(size * 10_000 + n) for n in range(size)] for size in SIZES]
    pairs = [(len(group), item) for group in groups for item in [*group, *group, None]]
    random.Random(0).shuffle(pairs)
    load(db, "t", pa.table(dict(zip("gv", zip(*pairs, strict=True), strict=True))))
    return groups


MAKERS = [lambda n: n * 7 - 10**6, lambda n: n / 8, lambda n: "é" * (n % 23) + str(n)[: n % 9 + 8]]


@pytest.mark.parametrize("make", MAKERS)
def test_hll_matches_the_library(db, make):
    groups = grouped(db, make)
    for lg_k, layout in [(12, "HLL_4"), (8, "HLL_6"), (4, "HLL_8")]:
        sketch = f"DS_HLL(v, {lg_k}, '{layout}')"
        calls = f"{sketch}, HLL_SKETCH_ESTIMATE({sketch}), APPROX_COUNT_DISTINCT_DS_HLL(v, {lg_k})"
        sql = f"SELECT {calls} FROM t GROUP BY g ORDER BY g"
        found = rows(db, sql)
        assert found == rows(db, sql, **SCATTERED)
        for (blob, estimate, count), group in zip(found, groups, strict=True):
            ours = ds.hll_sketch.deserialize(blob)
            theirs = fed(ds.hll_sketch(lg_k, getattr(ds, layout)), group)
            assert (ours.lg_config_k, ours.tgt_type) == (lg_k, theirs.tgt_type)
            assert blob[7] == theirs.serialize_compact()[7], "the same mode"
            assert estimate == pytest.approx(ours.get_estimate()) == pytest.approx(count, abs=0.5)
            if blob[7] & 3 == 2:
                assert registers(ours) == registers(theirs)
                union = ds.hll_union(lg_k)
                union.update(ours)
                assert blob == union.get_result(ours.tgt_type).serialize_compact()
                assert estimate == pytest.approx(united(lg_k, theirs, theirs).get_estimate())
            else:
                assert (
                    united(lg_k, ours, theirs).get_estimate() == estimate == theirs.get_estimate()
                )


@pytest.mark.parametrize("make", MAKERS)
def test_theta_matches_the_library(db, make):
    groups = grouped(db, make)
    sql = "SELECT DS_THETA(v, 256), APPROX_COUNT_DISTINCT_DS_THETA(v, 256) FROM t"
    sql += " GROUP BY g ORDER BY g"
    expected = []
    for group in groups:
        theirs = fed(ds.update_theta_sketch(8), group)
        theirs.trim()
        expected.append((theirs.compact().serialize(), round(theirs.get_estimate())))
    assert rows(db, sql) == rows(db, sql, **SCATTERED) == expected


@pytest.mark.parametrize("family", ["HLL", "THETA"])
def test_empty_text_counts_although_the_library_leaves_it_out(db, family):
    count = f"APPROX_COUNT_DISTINCT_DS_{family}"
    sql = f"SELECT {count}(x), {count}(NULLIF(x, '')) FROM (VALUES (''), ('a')) AS t(x)"
    assert rows(db, sql) == [(2, 1)]


def test_empty_sketches_are_the_librarys(db):
    sql = "SELECT DS_HLL(v), DS_THETA(v), DS_QUANTILES_SKETCH(v) FROM (VALUES (1)) t(v) WHERE v > 1"
    theta, quantiles = ds.update_theta_sketch().compact(), ds.quantiles_doubles_sketch(128)
    assert rows(db, sql) == [
        (ds.hll_sketch(12, ds.HLL_4).serialize_compact(), theta.serialize(), quantiles.serialize())
    ]


def test_hll_union_reads_every_form(db):
    rng = random.Random(1)
    for size in (0, 5, 60, 3000):
        sketches = [
            fed(ds.hll_sketch(lg_k, layout), rng.sample(range(9000), size))
            for lg_k, layout in [(10, ds.HLL_4), (11, ds.HLL_6), (14, ds.HLL_8)]
        ]
        for write in (ds.hll_sketch.serialize_compact, ds.hll_sketch.serialize_updatable):
            literals = [literal("HLLSketch", write(sketch)) for sketch in sketches]
            sql = f"SELECT HLL_SKETCH_ESTIMATE(HLL_SKETCH_UNION({', '.join(literals)}))"
            assert value(db, sql) == pytest.approx(united(12, *sketches).get_estimate())
        first = sketches[0]
        bounds = [first.get_estimate(), first.get_lower_bound(2), first.get_upper_bound(2)]
        assert (
            value(db, f"SELECT HLL_SKETCH_ESTIMATE_WITH_ERROR_BOUNDS({literals[0]}, 2)") == bounds
        )


def test_theta_set_operations_match_the_library(db):
    spans = [range(0), range(1), range(20), range(10, 4000), range(3000, 9000)]
    sketches = [fed(ds.update_theta_sketch(7), span).compact() for span in spans]
    for a in sketches:
        for b in sketches:
            forms = a.serialize(), b.serialize(compress=True)
            pair = ", ".join(literal("thetaSketch", form) for form in forms)
            expected = [
                fed(ds.theta_union(6), [a, b]).get_result(),
                fed(ds.theta_intersection(), [a, b]).get_result(),
                ds.theta_a_not_b().compute(a, b),
            ]
            calls = [f"UNION(64, {pair})", f"INTERSECT({pair})", f"NOT({pair})"]
            sql = "SELECT " + ", ".join(f"THETA_SKETCH_{call}" for call in calls)
            assert rows(db, sql) == [tuple(sketch.serialize() for sketch in expected)]


def test_quantiles_are_read_as_the_library_reads_them(db):
    groups = grouped(db, lambda n: n * 7919 % 10_007 / 4)
    sql = """SELECT s, DS_GET_QUANTILES(s, 0.13, 0.5, 0.875), DS_RANK(s, 900), DS_CDF(s, 500, 2000),
            DS_HISTOGRAM(s, 500, 2000)
        FROM (SELECT g, DS_QUANTILES_SKETCH(v, 64) s FROM t GROUP BY g) ORDER BY g"""
    for context in ({}, SCATTERED):
        found = rows(db, sql, **context)
        assert found == rows(db, sql, **context), "reruns agree"
        for (blob, quantiles, rank, cdf, histogram), group in zip(found, groups, strict=True):
            ours = ds.quantiles_doubles_sketch.deserialize(blob)
            assert ours.serialize() == blob
            assert (ours.n, ours.get_min_value(), ours.get_max_value()) == (
                2 * len(group),
                min(group),
                max(group),
            )
            assert quantiles == ours.get_quantiles([0.13, 0.5, 0.875], inclusive=True)
            assert (
                rank
                == ours.get_rank(900)
                == pytest.approx(np.mean(np.array(group) < 900), abs=0.03)
            )
            assert cdf == ours.get_cdf([500, 2000])
            assert histogram == pytest.approx(
                [share * ours.n for share in ours.get_pmf([500, 2000])]
            )


@pytest.mark.parametrize("k", [16, 128, 2048])
def test_quantile_sketches_of_any_k_merge(db, k):
    numbers = np.random.default_rng(k).permutation(30_000).astype(float)
    parts = zip(
        (64, 128, 512, 1024), np.split(np.sort(numbers), [9001, 15_000, 29_900]), strict=True
    )
    blobs = [fed(ds.quantiles_doubles_sketch(own), [part]).serialize() for own, part in parts]
    stored = " UNION ALL ".join(f"SELECT {literal('quantilesDoublesSketch', b)} s" for b in blobs)
    merged = ds.quantiles_doubles_sketch.deserialize(
        value(db, f"SELECT DS_QUANTILES_SKETCH(s, {k}) FROM ({stored})")
    )
    assert (merged.k, merged.n) == (k, 30_000)
    for fraction in (0.1, 0.4, 0.8):
        assert merged.get_quantile(fraction) / 30_000 == pytest.approx(fraction, abs=2 / min(k, 64))


@pytest.mark.parametrize(
    ("kind", "use", "whole"),
    [
        (
            "HLLSketch",
            "APPROX_COUNT_DISTINCT",
            fed(ds.hll_sketch(8), range(20)).serialize_compact(),
        ),
        (
            "HLLSketch",
            "APPROX_COUNT_DISTINCT",
            fed(ds.hll_sketch(5), range(99)).serialize_compact(),
        ),
        (
            "thetaSketch",
            "APPROX_COUNT_DISTINCT",
            fed(ds.update_theta_sketch(5), range(99)).compact().serialize(),
        ),
        (
            "quantilesDoublesSketch",
            "DS_QUANTILES_SKETCH",
            fed(ds.quantiles_doubles_sketch(2), [np.arange(9.0)]).serialize(),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else f"{len(value)} bytes",
)
def test_a_cut_or_foreign_sketch_is_refused(db, kind, use, whole):
    for blob in (
        b"",
        whole[:5],
        whole[:12],
        whole[:-4],
        b"not a sketch at all, whatever its length",
    ):
        error = fails(db, f"SELECT {use}({literal(kind, blob)})")
        assert f"not a valid COMPLEX<{kind}>" in error.message


@pytest.mark.parametrize("form", ["CSV", "JSON", "PARQUET"])
def test_exported_sketches_load_as_declared_columns(db, tmp_path, form):
    load(db, "t", pa.table({"g": [1, 1, 2], "v": ["a", "b", "a"]}))
    made = "SELECT g, DS_HLL(v) h, CASE WHEN g = 1 THEN DS_THETA(v) END th FROM t GROUP BY 1"
    target = f"EXTERN(local(exportPath => '{tmp_path}/out'))"
    db.sql(f"SET finalizeAggregations = false; INSERT INTO {target} AS {form} {made}")
    source = f'{{"type": "local", "baseDir": "{tmp_path}/out", "filter": "*.{form.lower()}"}}'
    header = ', "findColumnsFromHeader": true' * (form == "CSV")
    extern = f"""TABLE(EXTERN('{source}', '{{"type": "{form.lower()}"{header}}}'))"""
    declared = "g BIGINT, h TYPE('COMPLEX<HLLSketch>'), th TYPE('COMPLEX<thetaSketch>')"
    db.sql(f"INSERT INTO s SELECT * FROM {extern} ({declared}) PARTITIONED BY ALL")
    query = "SELECT HLL_SKETCH_ESTIMATE(h, TRUE), THETA_SKETCH_ESTIMATE(th) FROM s ORDER BY g"
    assert rows(db, query) == [(2, 2), (1, None)]
    wrong = f"INSERT INTO u SELECT * FROM {extern} (h TYPE('COMPLEX<thetaSketch>'))"
    assert "not a valid" in fails(db, f"{wrong} PARTITIONED BY ALL").message


def test_a_quantile_sketch_cannot_count_without_limit(db):
    """One block that stands for 2^45 values: enough copies would overflow the count."""
    blob = struct.pack("<4BHHq4d", 2, 3, 8, 24, 2, 0, 1 << 45, 1, 2, 1, 2)
    merged = f"DS_QUANTILES_SKETCH({literal('quantilesDoublesSketch', blob)}, 2)"
    query = f"SELECT DS_GET_QUANTILE({merged}, 1) FROM TABLE(GENERATE_SERIES(1, {{}}))"
    assert value(db, query.format(7)) == 2
    for copies in (8, 1 << 18):
        assert "fewer than 2^48 values" in fails(db, query.format(copies)).message
