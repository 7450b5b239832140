"""Tables in Ray's object store: registered data and Ray Datasets. Import it once Ray is running."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ingest.held import Block, HeldTable, deserialized, serialized
from msq.cluster.faults import explained
from msq.cluster.pool import Results
from msq.output.arrow import ArrowOutput
from msq.plan.runs import Run, RunFile
from segments.errors import Error

if TYPE_CHECKING:
    from ray.data import Dataset as Dataset

_DATASET_BLOCK_BYTES = 64 << 20


def uploaded(table: HeldTable) -> HeldTable:
    """Only references travel with a statement, and a worker fetches the blocks that it reads."""
    blocks = (
        replace(block, load=partial(_uploaded_rows, ray.put(serialized(block.load()))))
        for block in table.blocks
    )
    return HeldTable(table.name, tuple(blocks), in_cluster=True)


def _uploaded_rows(reference: Any) -> pa.Table:
    return deserialized(_fetched(reference))


def _fetched(reference: Any) -> Any:
    if not ray.is_initialized():  # Ray would start a new cluster, which has no such object.
        raise Error("ClusterUnavailable", "The Ray cluster that held the data has been shut down.")
    return ray.get(reference)


def dataset_blocks(dataset: Dataset) -> list[Block]:
    """Run the dataset once, so that every statement and every retry meets the same rows."""
    in_arrow = dataset.map_batches(_as_arrow, batch_format="pyarrow", batch_size=None).materialize()
    blocks = [
        Block(bundle.schema, facts.num_rows, facts.size_bytes, partial(_fetched, reference))
        for bundle in in_arrow.iter_internal_ref_bundles()
        for reference, facts in zip(bundle.block_refs, bundle.metadata, strict=True)
        if facts.num_rows
    ]
    if blocks or not (known := dataset.schema()):
        return blocks
    schema = pa.schema(
        (name, kind if isinstance(kind, pa.DataType) else pa.null())
        for name, kind in zip(known.names, known.types, strict=True)
    )
    return [Block(schema, 0, 0, partial(pa.Table.from_batches, [], schema))]


def _as_arrow(table: pa.Table) -> pa.Table:
    return table


def dataset_of_runs(runs: Sequence[Run], pool: Results, output: ArrowOutput) -> Dataset:
    """Each block is made by a task on the node that holds its rows."""
    # They reserve no CPU, so that they also run on a full cluster; this loop limits them.
    make = ray.remote(num_cpus=0)(_block)
    at_once = max(ray.cluster_resources().get("CPU", 1), 1)
    references: list[Any] = []
    running: list[Any] = []
    for node, group in _groups(runs):
        if len(running) >= at_once:
            running = ray.wait(running, fetch_local=False)[1]
        place = NodeAffinitySchedulingStrategy(node, soft=True) if node else "DEFAULT"
        references.append(make.options(scheduling_strategy=place).remote(group, pool, output))
        running.append(references[-1])
    return _dataset(references)


def dataset_of_batches(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Dataset:
    tables = (pa.Table.from_batches([batch.rename_columns(schema.names)]) for batch in batches)
    return _dataset([ray.put(table) for table in tables] or [ray.put(schema.empty_table())])


def _dataset(references: list[Any]) -> Dataset:
    from ray.data import from_arrow_refs

    try:
        return from_arrow_refs(references)
    except ray.exceptions.RayTaskError as fault:
        while isinstance(fault.cause, ray.exceptions.RayTaskError):
            fault = fault.cause
        raise fault.cause from None


def _groups(runs: Sequence[Run]) -> Iterator[tuple[str | None, list[Run]]]:
    """Neighbours that lie on one node, of about a block's size."""
    group: list[Run] = []
    node, size = None, 0
    for run in runs:
        own = run.data.node if isinstance(run.data, RunFile) else node
        if group and (size >= _DATASET_BLOCK_BYTES or node not in (None, own)):
            yield node, group
            group, size = [], 0
        group.append(run)
        node, size = own, size + run.bytes
    yield node, group


def _block(runs: Sequence[Run], pool: Results, output: ArrowOutput) -> pa.Table:
    with explained():
        batches = [batch for rows in pool.read(runs) for batch in output.record_batches(rows)]
        return pa.Table.from_batches(batches, output.schema)
