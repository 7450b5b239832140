"""ORC and Arrow IPC, which Arrow reads."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa

from ingest.formats.base import Request
from ingest.formats.tables import Contents, TableFormat
from ingest.sources.files import File

_EXPANSION = 4  # From the size on disk to the size in memory; for estimates only.
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class Orc(TableFormat):
    def describe(self) -> str:
        return "orc"

    def contents(self, file: File) -> Contents:
        with file.open(seekable=True) as stream:
            reader = _orc_reader(stream)
            rows = [-(-reader.nrows // max(reader.nstripes, 1))] * reader.nstripes
            return Contents(reader.schema, rows, file.size * _EXPANSION)

    def batches(
        self, file: File, parts: Sequence[int], request: Request
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        with file.open(seekable=True) as stream:
            reader = _orc_reader(stream)
            names = [name for name in reader.schema.names if request.wants(name)]
            for part in parts:
                # Arrow gives no rows unless it reads a column.
                yield part, reader.read_stripe(part, names or reader.schema.names[:1])

    def rows_before(self, file: File, part: int) -> int:
        return sum(_rows_in_stripe(file, earlier) for earlier in range(part))


@lru_cache(maxsize=1 << 16)
def _rows_in_stripe(file: File, stripe: int) -> int:
    return sum(batch.num_rows for _, batch in Orc().batches(file, [stripe], Request(())))


def _orc_reader(stream: IO[bytes]) -> Any:
    from pyarrow import orc

    return orc.ORCFile(stream)


class Ipc(TableFormat):
    """Both the file form, which Feather is, and the stream form."""

    def describe(self) -> str:
        return "arrow"

    def contents(self, file: File) -> Contents:
        with file.open(seekable=True) as stream:
            reader = _ipc_reader(stream)
            rows = file.estimated_size // (8 * len(reader.schema) + 1) + 1
            return Contents(reader.schema, [rows], file.estimated_size)

    def batches(
        self, file: File, parts: Sequence[int], request: Request
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        with file.open(seekable=True) as stream:
            reader = _ipc_reader(stream)
            if isinstance(reader, pa.RecordBatchFileReader):
                reader = map(reader.get_batch, range(reader.num_record_batches))
            for batch in reader:
                batch.validate(full=True)  # Arrow trusts a file's offsets, and so do our kernels.
                yield 0, batch
            if isinstance(reader, pa.RecordBatchStreamReader):
                stream.seek(-len(_END_OF_STREAM), 1)
                if stream.read(len(_END_OF_STREAM) + 1) != _END_OF_STREAM:
                    raise ValueError("it is cut short, or goes on after the end of its stream")


def _ipc_reader(stream: IO[bytes]) -> Any:
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)
