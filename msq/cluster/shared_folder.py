"""Finds out whether other nodes see the folder of a warehouse, or only one of the same name."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import ray

from ingest.sources.local import is_in_job_copy
from msq.cluster import remote
from msq.plan.physical import SegmentInput, Work, WriteSegments
from segments.errors import Error
from segments.store import Store


def blind_nodes(store: Store, nodes: Sequence[str]) -> set[str]:
    if not (nodes and store.is_local):
        return set()
    blind = set()
    with _witness(Path(store.root)) as witness:
        look = ray.remote(lambda: os.path.exists(witness))  # The node need not import msq for it.
        for node, answer in [(n, look.options(**remote.on_node(n)).remote()) for n in nodes]:
            with suppress(ray.exceptions.RayError):  # It has died, and will run nothing.
                if not ray.get(answer):
                    blind.add(node)
    return blind


@contextmanager
def _witness(root: Path) -> Iterator[str]:
    """A new file in or above the folder. One that is read-only need only be there."""
    folder = next(folder for folder in (root, *root.parents) if folder.is_dir())
    if os.access(folder, os.W_OK):
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".msq-probe-") as file:
            yield file.name
    else:
        yield str(folder)


def touches_warehouse(work: Work) -> bool:
    return isinstance(work.pipeline.input, SegmentInput) or isinstance(work.sink, WriteSegments)


def check_outlasts_job(store: Store) -> None:
    if store.is_local and is_in_job_copy(store.root):
        raise Error(
            "WarehouseNotShared",
            f"The warehouse {store.root} lies in Ray's copy of the job's working directory, which "
            "Ray deletes. Nothing was written. Give --warehouse an s3:// URL or an absolute path.",
        )


def not_shared(root: str) -> Error:
    return Error(
        "WarehouseNotShared",
        f"The warehouse {root} is a folder that not all nodes of the cluster can see. Nothing was "
        "written. Use an s3:// warehouse, or a folder that every node mounts at that path.",
    )
