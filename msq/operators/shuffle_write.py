"""The producing half of an exchange: sorts rows into runs, stores them and describes them."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msq.operators.buffering import coalesced
from msq.operators.context import TaskContext
from msq.operators.run_files import write_run
from msq.plan.expr import Expr
from msq.plan.partitions import key_names, order_by
from msq.plan.physical import BUCKET, BUCKET_BITS, CHUNK, Exchange, HashShuffle, RangeShuffle
from msq.plan.runs import SAMPLE_POSITION, SAMPLE_WEIGHT, KeySummary, Run, RunFile, TaskOutput
from segments import columns as cols
from segments.batch import BATCH_ROWS, Batch
from segments.keys import hash_rows
from segments.sorting import order_by_code
from segments.types import BIGINT, DATE, TIMESTAMP, VARCHAR, SqlType

_RUN_ROWS = BATCH_ROWS * 3 // 4  # A batch of about the usual size is a run with no copying.
_SAMPLES_PER_PARTITION = 4096
_MAX_LISTED_KEYS = 128


def write_runs(
    batches: Iterable[Batch], exchange: Exchange, task: TaskContext, output: TaskOutput, inline: int
) -> None:
    """Add runs to `output`. They go to a scratch file once they pass `inline` bytes."""
    with ExitStack() as opened:
        file = None
        for batch in coalesced(batches, _RUN_ROWS, task.budget / 8):
            sizes = {name: cols.size_of(column) for name, column in batch.columns.items()}
            size = sum(sizes.values())
            if isinstance(exchange, RangeShuffle):
                batch = _by_key(batch, size, exchange, task, output)
            else:
                _summarise(batch, exchange.summarised, task, output)
            if isinstance(exchange, HashShuffle):
                batch = _by_bucket(batch, exchange, task, output)
            data: RunFile | Batch = batch
            inline -= size
            if inline < 0:
                if file is None:
                    file = opened.enter_context(open(task.new_file(), "xb"))
                data = write_run(batch, file, task.node)
            output.runs.append(Run(data, batch.rows, size))
            output.rows += batch.rows
            output.column_bytes.update(sizes)


def spilled(batches: Iterable[Batch], exchange: Exchange, task: TaskContext) -> TaskOutput:
    """Runs on disk that only this task will read."""
    output = TaskOutput()
    write_runs(batches, exchange, task, output, inline=0)
    task.output.spilled_bytes += output.column_bytes.total()
    return output


def _by_bucket(batch: Batch, shuffle: HashShuffle, task: TaskContext, output: TaskOutput) -> Batch:
    hashes = hash_rows(task.evaluator.evaluate_all(shuffle.keys, batch), batch.rows)
    buckets = (hashes >> np.uint64(64 - BUCKET_BITS)).astype(np.int32)
    order, offsets = order_by_code(buckets, 1 << BUCKET_BITS)
    counts = np.diff(offsets)
    output.bucket_rows = counts if output.bucket_rows is None else output.bucket_rows + counts
    return batch.take(order).with_columns({BUCKET: cols.from_numbers(buckets[order], pa.int64())})


def _by_key(
    batch: Batch, size: int, shuffle: RangeShuffle, task: TaskContext, output: TaskOutput
) -> Batch:
    batch = batch.take(order_by(batch, shuffle.keys))
    partition_rows = min(
        shuffle.partition_rows, shuffle.partition_bytes * batch.rows // (size or 1)
    )
    stride = max(partition_rows // _SAMPLES_PER_PARTITION, 1)
    # Each run starts its stride elsewhere, or the sample would lean toward the runs' first rows.
    phase = zlib.crc32(f"{task.name.rpartition('_')[0]}:{len(output.runs)}".encode()) % stride
    positions = np.arange(phase, max(batch.rows, phase), stride)
    facts = {
        SAMPLE_POSITION: cols.from_numbers(positions, pa.int64()),
        SAMPLE_WEIGHT: cols.from_numbers(np.full(len(positions), stride), pa.int64()),
    }
    output.samples.append(batch.select(key_names(shuffle.keys)).take(positions).with_columns(facts))
    if shuffle.keys and shuffle.keys[0].expr == CHUNK:
        chunks = cols.numbers(batch[CHUNK.name])
        ends = np.append(np.flatnonzero(chunks[1:] != chunks[:-1]), batch.rows - 1)
        counts = np.diff(ends, prepend=-1)
        output.chunk_rows.update(dict(zip(chunks[ends].tolist(), counts.tolist(), strict=True)))
    return batch


def _summarise(batch: Batch, keys: Sequence[Expr], task: TaskContext, output: TaskOutput) -> None:
    known = output.key_summaries or [KeySummary()] * len(keys)
    output.key_summaries = [
        summary | _summary(task.evaluator.evaluate(key, batch), key.type)
        for summary, key in zip(known, keys, strict=True)
    ]


def _summary(column: pa.Array, sql_type: SqlType) -> KeySummary:
    if sql_type not in (BIGINT, DATE, TIMESTAMP, VARCHAR):
        return KeySummary(known=False)
    exact = len(column) <= _MAX_LISTED_KEYS
    if not exact:
        ends = pc.min_max(cols.decoded(column))
        column = pa.concat_arrays([pa.repeat(end, 1) for end in ends.values()])
    return KeySummary(frozenset(cols.to_values(column)) - {None}, exact)
