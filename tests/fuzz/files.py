"""Targets that programs write: segments, the table log and sketches.

Most changes to a file get valid checksums again, so that they reach the code behind those.
"""

import base64
import json
import struct
from pathlib import Path

import datasketches
import lz4.block
import pyarrow as pa
from fuzz import mutation
from msgspec import msgpack
from xxhash import xxh3_64_intdigest as checksum

from segments.segment.format import TRAILER

_LOG_HEADER, _LENGTH = 16, struct.Struct("<Q")
READS = {
    "every_type": [
        "SELECT * FROM every_type WHERE whole > 0 OR price < 1 OR flag OR distinct_text > 'a'",
        "SELECT repeated, tags, MAX(JSON_VALUE(nested, '$.mixed')), SUM(single), MIN(moment),"
        " MAX(UPPER(distinct_text)), MAX(TO_JSON_STRING(JSON_QUERY(nested, '$.list')))"
        " FROM every_type WHERE repeated <> '' GROUP BY 1, 2",
    ],
    "indexed": [
        "SELECT * FROM indexed WHERE kind = 'rare'",
        "SELECT kind, COUNT(essay), SUM(thousand) FROM indexed WHERE tags = 't0' GROUP BY 1",
    ],
    "rolled_up": ["SELECT LATEST(last_text), COUNT(DISTINCT theta) FROM rolled_up"],
}
LOG_USES = [
    "SELECT * FROM changed WHERE name >= 'v2' AND n < 9 AND __time < TIMESTAMP '1971-01-01'",
    "SELECT COUNT(*) FROM changed FOR VERSION AS OF 7",
    "SELECT * FROM sys.segments",
    "SELECT * FROM sys.versions",
    "SELECT * FROM sys.rejects",
    "CHECK TABLE changed",
    "INSERT INTO changed SELECT 1 AS n PARTITIONED BY ALL; COMPACT TABLE changed",
    "VACUUM changed RETAIN 0 HOURS",
]
SKETCH_USES = {
    "HLLSketch": [
        "HLL_SKETCH_ESTIMATE_WITH_ERROR_BOUNDS(s)",
        "HLL_SKETCH_TO_STRING(s)",
        "HLL_SKETCH_UNION(s, s)",
        "APPROX_COUNT_DISTINCT_DS_HLL(s)",
    ],
    "thetaSketch": [
        "THETA_SKETCH_ESTIMATE_WITH_ERROR_BOUNDS(s, 2)",
        "THETA_SKETCH_INTERSECT(s, s)",
        "APPROX_COUNT_DISTINCT_DS_THETA(s)",
    ],
    "quantilesDoublesSketch": [
        "DS_QUANTILE_SUMMARY(s)",
        "DS_HISTOGRAM(s, 1, 50)",
        "DS_GET_QUANTILE(s, 0.5)",
        "DS_QUANTILES_SKETCH(s, 4)",
    ],
}


def segments(rng):
    table = rng.choice(["every_type", "indexed", *READS])
    [folder] = Path("warehouse/tables").glob(f"{table}-*")
    log = min(folder.glob("log/*.commit"))
    commit = msgpack.decode(log.read_bytes()[_LOG_HEADER:])
    file = rng.choice(commit["added"])["file"]
    path = Path("warehouse", file["path"])
    change = mutation.of_bytes if rng.random() < 0.1 else _resealed_segment
    file["size"] = path.write_bytes(change(rng, path.read_bytes()))
    _write_sealed(log, msgpack.encode(commit))
    yield from [f"SELECT * FROM {table}", *READS[table], f"CHECK TABLE {table}"]


def _resealed_segment(rng, content):
    size, _, version, magic = TRAILER.unpack(content[-TRAILER.size :])
    body = content[: -TRAILER.size - size]
    footer = msgpack.decode(content[len(body) : -TRAILER.size])
    if rng.random() < 0.5:
        footer = mutation.of_document(rng, footer)
    else:
        extent = rng.choice(list(_extents(footer)))
        offset, size, raw_size, _ = extent
        data = body[offset : offset + size]
        if size != raw_size and rng.random() < 0.8:
            data = lz4.block.decompress(data, raw_size)
        changed = mutation.of_bytes(rng, data)
        raw_size = len(changed) if len(data) == raw_size else raw_size
        extent[:] = len(body), len(changed), raw_size, checksum(changed)
        body += changed
    encoded = msgpack.encode(footer)
    return body + encoded + TRAILER.pack(len(encoded), checksum(encoded), version, magic)


def _extents(node):
    for key, child in node.items():
        if key in ("pages", "chunks"):
            yield from child
        elif isinstance(child, dict):
            yield from _extents(child)


def logs(rng):
    [checkpoint] = Path("warehouse").glob("tables/changed-*/log/*.checkpoint")
    commits = sorted(checkpoint.parent.glob("*.commit"))
    path = rng.choice([*commits, *commits[-2:] * 5, *[checkpoint] * 8, *Path().glob("*/rejects/*")])
    if path in commits and path < checkpoint and rng.random() < 0.8:
        checkpoint.unlink()  # So that the commit is read.
    body, choice = path.read_bytes()[_LOG_HEADER:], rng.random()
    if choice < 0.05:
        path.write_bytes(mutation.of_bytes(rng, path.read_bytes()))
    elif choice < 0.3:
        at = rng.randrange(len(body))
        _write_sealed(path, body[:at] + mutation.of_bytes(rng, body[at:]))
    elif path.suffix == ".commit":
        _write_sealed(path, msgpack.encode(mutation.of_document(rng, msgpack.decode(body))))
    else:
        _write_sealed(path, _changed_with_rows(rng, body))
    yield from LOG_USES


def _changed_with_rows(rng, body):
    end = _LENGTH.size + _LENGTH.unpack_from(body)[0]
    head, rows = msgpack.decode(body[_LENGTH.size : end]), pa.ipc.open_stream(body[end:]).read_all()
    at, choice = rng.randrange(rows.num_columns), rng.random()
    if choice < 0.3:
        head = mutation.of_document(rng, head)
    elif choice < 0.6 and "entry" in rows.schema.names:
        first, *rest = rows["entry"].to_pylist()
        entries = [msgpack.encode(mutation.of_document(rng, msgpack.decode(first))), *rest]
        rows = rows.set_column(0, "entry", pa.array(entries, pa.large_binary()))
    elif choice < 0.7:
        rows = rows.remove_column(at)
    else:
        numbers = pa.array(rng.choices([None, *mutation.NUMBERS], k=rows.num_rows), pa.int64())
        column = rng.choice([numbers, rng.choice(rows.columns), pa.nulls(len(rows), rows[at].type)])
        rows = rows.set_column(at, rows.schema.names[at], column)
    encoded, stream = msgpack.encode(head), pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, rows.schema) as writer:
        writer.write_table(rows)
    return _LENGTH.pack(len(encoded)) + encoded + stream.getvalue().to_pybytes()


def _write_sealed(path, body):
    path.write_bytes(path.read_bytes()[:8] + _LENGTH.pack(checksum(body)) + body)


def sketches(rng):
    family = rng.choice(list(SKETCH_USES))
    text = base64.b64encode(mutation.of_bytes(rng, _sketch(rng, family))).decode()
    source = json.dumps({"type": "inline", "data": f'"{text}"'})
    for use in SKETCH_USES[family]:
        yield (
            f"""SELECT {use} FROM TABLE(EXTERN('{source}', '{{"type":"csv","columns":["s"]}}'))"""
            f" EXTEND (s TYPE('COMPLEX<{family}>'))"
        )


def _sketch(rng, family):
    """In any of the forms that the library writes."""
    values, is_compact = range(rng.choice([0, 1, 5, 20, 15, 3000])), rng.random() < 0.5
    if family == "HLLSketch":
        sketch = datasketches.hll_sketch(8, rng.choice(list(datasketches.tgt_hll_type)))
    elif family == "thetaSketch":
        sketch = datasketches.update_theta_sketch(5)
    else:
        sketch = datasketches.quantiles_doubles_sketch(8)
    for value in values:
        sketch.update(value)
    if family == "HLLSketch":
        return sketch.serialize_compact() if is_compact else sketch.serialize_updatable()
    return sketch.compact().serialize(is_compact) if family == "thetaSketch" else sketch.serialize()
