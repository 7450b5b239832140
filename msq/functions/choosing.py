"""Builds one column from several, each of which supplies some of the rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from msq.functions.operands import Operand, as_column, is_constant, values_of
from segments import columns
from segments.kernel import Vector, leaf_kernel


class Chooser:
    """Text that comes from dictionaries and constants stays a dictionary, the same each time."""

    def __init__(self) -> None:
        self._sources: list[pa.Array] = []  # Held, so that their identities are not reused.
        self._identities: list[object] = []
        self._joined: pa.Array | None = None

    def choose(
        self, choices: Sequence[tuple[Vector, Operand]], rest: Operand, rows: int
    ) -> pa.Array:
        """Each choice supplies the rows of its mask. Masks do not overlap."""
        if pa.types.is_null(rest.type):
            return pa.nulls(rows)
        masks = [mask for mask, _ in choices]
        operands = [*(operand for _, operand in choices), rest]
        valid = _blend_validity(masks, operands, rows)
        if pa.types.is_primitive(rest.type):
            values = _blend(masks, list(map(values_of, operands)), rows)
            return columns.from_numbers(values, rest.type, valid)
        is_text = columns.is_dictionary(rest) or pa.types.is_large_string(rest.type)
        if is_text and all(is_constant(each) or columns.is_dictionary(each) for each in operands):
            codes, sources = _pooled(masks, operands, rows)
            return columns.from_codes(codes, self._dictionary_of(operands, sources), valid)
        operands = [each if is_constant(each) else columns.decoded(each) for each in operands]
        codes, sources = _pooled(masks, operands, rows)
        return columns.take(pa.concat_arrays(sources), codes)

    def _dictionary_of(self, operands: Sequence[Operand], sources: list[pa.Array]) -> pa.Array:
        identities: list[object] = [
            operand.as_py() if is_constant(operand) else columns.identity(source)
            for operand, source in zip(operands, sources, strict=True)
        ]
        if identities != self._identities:
            self._sources, self._identities = sources, identities
            self._joined = columns.from_text_parts(*columns.text_parts(pa.concat_arrays(sources)))
        return self._joined


def _pooled(
    masks: Sequence[Vector], operands: Sequence[Operand], rows: int
) -> tuple[Vector, list[pa.Array]]:
    """Each row's position among all the operands' values, and those values."""
    sources, positions, start = [], [], 0
    for operand in operands:
        if columns.is_dictionary(operand):
            sources.append(operand.dictionary)
            positions.append(columns.numbers(operand) + np.int32(start))
        else:
            sources.append(as_column(operand, 1))
            positions.append(np.arange(start, start + len(sources[-1]), dtype=np.int32))
        start += len(sources[-1])
    return _blend(masks, positions, rows), sources


def _blend_validity(
    masks: Sequence[Vector], operands: Sequence[Operand], rows: int
) -> Vector | None:
    valid = [
        (None if each.is_valid else np.zeros(1, bool))
        if is_constant(each)
        else columns.validity(each)
        for each in operands
    ]
    if all(each is None for each in valid):
        return None
    return _blend(masks, [np.ones(1, bool) if each is None else each for each in valid], rows)


def _blend(masks: Sequence[Vector], values: Sequence[Vector], rows: int) -> Vector:
    blended = np.empty(rows, values[-1].dtype)
    blended[:] = values[-1]
    bits = f"u{blended.itemsize}"
    for mask, chosen in zip(masks, values, strict=False):
        chosen = chosen.view(bits)
        chosen.flags.writeable = False
        _overlay(blended.view(bits), mask, chosen)
    return blended


@leaf_kernel
def _overlay(target: Vector, mask: Vector, values: Vector) -> None:
    """Written without a branch, which rows would make unpredictable."""
    if len(values) < len(target):
        value = values[0]
        for i in range(len(target)):
            target[i] ^= (target[i] ^ value) & -np.int64(mask[i])
    else:
        for i in range(len(target)):
            target[i] ^= (target[i] ^ values[i]) & -np.int64(mask[i])
