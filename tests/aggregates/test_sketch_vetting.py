"""Sketches that would crash the DataSketches library are refused before it sees them."""

import base64

import datasketches
import pytest
from support import fails

from msq.functions.sketches.types import HLL
from msq.functions.sketches.vetting import IS_SAFE


def hll_of(count, lg_k=8):
    sketch = datasketches.hll_sketch(lg_k, datasketches.HLL_4)
    for value in range(count):
        sketch.update(value)
    return sketch


def test_every_form_that_the_library_writes_passes():
    forms = set()
    for lg_k in (4, 8, 12):
        for layout in datasketches.tgt_hll_type:
            sketch = datasketches.hll_sketch(lg_k, layout)
            for value in range(40_000):
                if value < 30 or value % 97 == 0:
                    for blob in (sketch.serialize_compact(), sketch.serialize_updatable()):
                        assert IS_SAFE[HLL](blob)
                        forms.add((blob[7] & 3, blob[7] == 2 and any(blob[36:40])))
                sketch.update(value)
    assert forms == {(0, False), (1, False), (2, False), (2, True)}  # The last has exceptions.


@pytest.mark.parametrize(
    ("count", "at", "byte"),
    [
        pytest.param(20, 8, 15, id="a set with more coupons than its count"),
        pytest.param(3000, 40, 0xFF, id="an escaped register with no exception"),
    ],
)
def test_a_sketch_at_odds_with_itself_is_refused(db, count, at, byte):
    blob = bytearray(hll_of(count).serialize_updatable())
    blob[at] = byte
    sketch = f"DECODE_BASE64_COMPLEX('HLLSketch', '{base64.b64encode(blob).decode()}')"
    assert "not a valid COMPLEX<HLLSketch>" in fails(db, f"SELECT {sketch}").message
