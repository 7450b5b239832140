"""Bytes and names of format version 1. Stored tables depend on them, so they never change."""

import base64

from segments import schema
from segments.metadata import ColumnStats, Definition, Entry, Layout, SegmentFile, StoredColumn
from segments.table.log_format import Commit, Fence, Summary, decode_commit
from segments.table.warehouse import Warehouse
from segments.types import MULTI_VALUE, VARCHAR

COMMIT = """
TVNRTE9HAQA7fp5woMaX8IWnc3VtbWFyeYyldGFibGWhdKd2ZXJzaW9uAaR0aW1lB6Z3cml0ZXKhd6lvcGVyYXRpb26mSU5T
RVJUqXN0YXRlbWVudKNzcWysc3RhdGVtZW50X2lkomlkr2lkZW1wb3RlbmN5X2tleaNrZXmqcm93c19hZGRlZAKscm93c19y
ZW1vdmVkAK5zZWdtZW50c19hZGRlZAGwc2VnbWVudHNfcmVtb3ZlZAClYWRkZWSRg6RmaWxliaRwYXRopWEuc2VnpHNpemUK
pHJvd3MCpXN0YXJ0AKNlbmQIpXN0YXRzgQKVgqRuYW1lp1ZBUkNIQVKnZWxlbWVudMChYaFiAAKra2V5X2NvbHVtbnORAqlm
aXJzdF9rZXmRoWGobGFzdF9rZXmRoWKmbGF5b3V0hqZwZXJpb2SjUDFEpHpvbmWjVVRDr2NsdXN0ZXJfY29sdW1uc5ECrHNv
cnRfY29sdW1uc5ICAbByb3dzX3Blcl9zZWdtZW50BathZ2dyZWdhdG9yc5GSA6NTVU2nY3JlYXRlZAencmVtb3ZlZJGlYi5z
ZWeqZGVmaW5pdGlvboSkYm9ybgGnY29sdW1uc5GDomlkAqRuYW1loXOkdHlwZYKkbmFtZatNVUxUSV9WQUxVRadlbGVtZW50
gqRuYW1lp1ZBUkNIQVKnZWxlbWVudMCncmV0aXJlZJEEpmxheW91dMClZmVuY2WCpm9sZGVzdAGncmV2b2tlZJGheA==
"""


def test_a_commit_of_the_first_release_reads_as_it_was_written():
    stats = {2: ColumnStats(VARCHAR, "a", "b", nulls=0, distinct=2)}
    file = SegmentFile("a.seg", 10, 2, 0, 8, stats, (2,), ("a",), ("b",))
    assert decode_commit(base64.b64decode(COMMIT), "") == Commit(
        Summary("t", 1, 7, "w", "INSERT", "sql", "id", "key", 2, 0, 1, 0),
        (Entry(file, Layout("P1D", "UTC", (2,), (2, 1), 5, ((3, "SUM"),)), created=7),),
        ("b.seg",),
        Definition(1, (StoredColumn(2, "s", MULTI_VALUE),), retired=(4,)),
        Fence(1, ("x",)),
    )


def test_names_lead_to_the_same_folders_and_ids(tmp_path):
    assert (
        Warehouse(tmp_path).log("Web Events").folder == "tables/web_events-3799c10cdcdfd551f5a7d243"
    )
    assert schema.with_ids(Definition(), {"page": VARCHAR})[0].id == 630693866
