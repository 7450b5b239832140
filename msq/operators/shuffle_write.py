"""The producing half of an exchange: sorts rows into runs, stores them and describes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.operators.buffering import groups_of
from msq.operators.context import TaskContext
from msq.operators.run_files import write_run
from msq.plan.expr import Expr
from msq.plan.key_samples import key_names, order_by, sample_of, summed
from msq.plan.physical import (
    BUCKET,
    BUCKET_BITS,
    CHUNK,
    Exchange,
    Gather,
    HashShuffle,
    RangeShuffle,
)
from msq.plan.runs import (
    MAX_LISTED_KEYS,
    KeySummary,
    Run,
    TaskOutput,
)
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch, LazyColumns
from segments.code_sort import CodeSort
from segments.keys import hash_rows
from segments.table.facts import KEY_TYPES

_GATHERED_RUN_ROWS = BATCH_ROWS * 3 // 4  # A batch of about the usual size needs no copying.
_SORTED_RUN_ROWS = BATCH_ROWS * 5  # Every partition pays for its slice of every run.
_FEW_RUNS = 48


def write_runs(
    batches: Iterable[Batch], exchange: Exchange, task: TaskContext, output: TaskOutput, inline: int
) -> None:
    """Add runs to `output`. They go to a scratch file once they pass `inline` bytes."""
    rows = _GATHERED_RUN_ROWS if isinstance(exchange, Gather) else _SORTED_RUN_ROWS
    if not isinstance(exchange, Gather):
        rows = max(rows, exchange.expected_rows // _FEW_RUNS)
    with ExitStack() as opened:
        file = None
        for pieces in groups_of(batches, rows, task.budget / 8):
            sizes = {name: sum(cols.size_of(p[name]) for p in pieces) for name in pieces[0].columns}
            size = sum(sizes.values())
            if not isinstance(exchange, RangeShuffle):
                _summarise(pieces, exchange.summarised, task, output)
            match exchange:
                case RangeShuffle():
                    run = _by_key(pieces, size, exchange, task, output)
                case HashShuffle():
                    run = _by_bucket(pieces, exchange, task, output)
                case Gather():
                    run = Batch.concat(pieces)
            if (inline := inline - size) >= 0:
                output.runs.append(Run(run.materialized(), run.rows, size))
            else:
                file = file or opened.enter_context(open(task.new_file(), "xb"))
                output.runs.append(Run(write_run(run, file, task.node), run.rows, size))
            output.rows += run.rows
            output.column_bytes.update(sizes)
    if len(output.samples) > 1:  # One piece costs the controller less than many.
        output.samples = [Batch.concat(output.samples)]
        output.chunk_rows = output.chunk_rows and [summed(output.chunk_rows)]


def spilled(batches: Iterable[Batch], exchange: Exchange, task: TaskContext) -> TaskOutput:
    """Runs on disk that only this task will read."""
    output = TaskOutput()
    write_runs(batches, exchange, task, output, inline=0)
    task.output.spilled_bytes += output.column_bytes.total()
    return output


def _reordered(
    pieces: Sequence[Batch], reorder: Callable[[list[pa.Array]], pa.Array], more: Batch
) -> Batch:
    """A column is put in order only as it is written, so that it is still in cache then."""

    def column(name: str) -> pa.Array:
        return more[name] if name in more.columns else reorder([piece[name] for piece in pieces])

    return Batch(LazyColumns(dict.fromkeys([*pieces[0].columns, *more.columns]), column), more.rows)


def _by_bucket(
    pieces: Sequence[Batch], shuffle: HashShuffle, task: TaskContext, output: TaskOutput
) -> Batch:
    codes, done = np.empty(sum(piece.rows for piece in pieces), np.int32), 0
    for piece in pieces:
        hashes = hash_rows(
            task.evaluator.evaluate_all(shuffle.keys, piece), piece.rows, shuffle.bits
        )
        codes[done : done + piece.rows], done = hashes, done + piece.rows
    sort, step = CodeSort(codes, 1 << shuffle.bits), 1 << BUCKET_BITS - shuffle.bits
    if output.bucket_rows is None:
        output.bucket_rows = np.zeros(1 << BUCKET_BITS, np.int64)
    output.bucket_rows[::step] += sort.sizes
    buckets = np.repeat(np.arange(0, 1 << BUCKET_BITS, step), sort.sizes)
    return _reordered(
        pieces, sort.sorted, Batch({BUCKET: cols.from_numbers(buckets, pa.int64())}, done)
    )


def _by_key(
    pieces: Sequence[Batch], size: int, shuffle: RangeShuffle, task: TaskContext, output: TaskOutput
) -> Batch:
    keys = Batch.concat([piece.select(key_names(shuffle.keys)) for piece in pieces])
    order = order_by(keys, shuffle.keys)
    batch = keys.take(order)
    seed = f"{task.name.rpartition('_')[0]}:{len(output.runs)}"  # The same for every attempt.
    output.samples.append(sample_of(batch, size, shuffle, seed))
    if shuffle.keys and shuffle.keys[0].expr == CHUNK:
        chunks = cols.numbers(batch[CHUNK.name])
        ends = np.append(np.flatnonzero(chunks[1:] != chunks[:-1]), batch.rows - 1)
        counts = np.diff(ends, prepend=-1)
        output.chunk_rows.append(np.array([chunks[ends], counts]))
    rows = order.astype(np.int32)
    return _reordered(pieces, lambda parts: cols.take(cols.concat(parts), rows), batch)


def _summarise(
    pieces: Sequence[Batch], keys: Sequence[Expr], task: TaskContext, output: TaskOutput
) -> None:
    known = output.key_summaries or [KeySummary()] * len(keys)
    output.key_summaries = [
        summary | _summary(cols.concat([task.evaluator.evaluate(key, p) for p in pieces]))
        if key.type in KEY_TYPES
        else KeySummary(known=False)
        for summary, key in zip(known, keys, strict=True)
    ]


def _summary(column: pa.Array) -> KeySummary:
    exact = len(column) <= MAX_LISTED_KEYS
    if not exact:
        ends = [pa.repeat(end, 1) for end in pc.min_max(cols.decoded(column)).values()]
        if pa.types.is_floating(column.type):  # Arrow's maximum passes over NaN.
            ends.append(column.filter(pc.is_nan(column))[:1])
        column = pa.concat_arrays(ends)
    return KeySummary(frozenset(cols.to_values(column)) - {None}, exact)
