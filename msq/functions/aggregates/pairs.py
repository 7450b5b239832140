"""How rollup stores EARLIEST and LATEST: a time and a value, as bytes.

Eight bytes hold the microseconds and one says whether there is a value. Then comes the value:
text in UTF-8, and anything else as it lies in memory. All numbers are little-endian.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from msq.functions.aggregates import blobs
from msq.functions.aggregates.grouping import Grouping
from msq.functions.aggregates.picks import Extreme
from msq.functions.aggregates.reduction import Columns
from msq.functions.operands import only_where
from segments import columns as cols
from segments.types import BIGINT, BOOLEAN, DATE, DOUBLE, FLOAT, JSON, TIMESTAMP, VARCHAR, SqlType

PAIR_TYPES = {
    value: SqlType(f"COMPLEX<serializablePairLong{name}>")
    for value, name in [
        (BIGINT, "Long"),
        (DOUBLE, "Double"),
        (FLOAT, "Float"),
        (VARCHAR, "String"),
        (BOOLEAN, "Boolean"),
        (TIMESTAMP, "Timestamp"),
        (DATE, "Date"),
        (JSON, "Json"),
    ]
}
VALUE_TYPES = {pair: value for value, pair in PAIR_TYPES.items()}
_HEAD = np.dtype([("time", "<i8"), ("known", "?")])


def encoded(times: pa.Array, values: pa.Array) -> pa.Array:
    heads = np.empty(len(times), _HEAD)
    known = cols.validity(values)
    heads["time"], heads["known"] = cols.numbers(times), True if known is None else known
    if cols.is_text(values):
        body = values.fill_null("").cast(pa.large_binary())
    else:
        body = blobs.of_records(np.where(heads["known"], cols.numbers(values), False))
    return only_where(blobs.joined(blobs.of_records(heads), body), cols.validity(times))


def decoded(pairs: pa.Array, value: SqlType) -> Columns:
    """The times and the values of a column without NULLs."""
    reader = blobs.Reader(pairs, PAIR_TYPES[value])
    heads = reader.record(_HEAD)
    if value.arrow == VARCHAR.arrow:
        values = reader.texts()
    else:
        dtype = cols.numbers(pa.nulls(0, value.arrow)).dtype
        values = cols.from_numbers(reader.record(dtype), value.arrow)
    return [cols.from_numbers(heads["time"], TIMESTAMP.arrow), only_where(values, heads["known"])]


@dataclass(frozen=True)
class StoredExtreme(Extreme):
    def start(self, values: Columns, groups: Grouping) -> Columns:
        pairs, owners = groups.known_rows(values[0])
        return self.merge(decoded(pairs, self.columns[1]), owners)
