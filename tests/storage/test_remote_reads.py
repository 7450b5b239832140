"""What a query asks of S3, and the segment cache."""

import errno
import fcntl
import os
import random
import stat

import pytest
from storage_support import EVENTS
from support import fails, rows, value

import msq
from segments import segment_cache
from segments.segment.kept import SHELF

ROWS = 400_000
TABLE = f"""INSERT INTO t SELECT n AS id, SQRT(n) AS a, SQRT(n + 0.5) AS b, LN(n) AS c,
      CONCAT('k', CAST(n % 50 AS VARCHAR)) AS k, CAST(n * 7919 % 1000003 AS VARCHAR) AS text,
      CASE WHEN n % 3 > 0 THEN ARRAY[n, n % 5] END AS list
    FROM generate_series(1, {ROWS}) AS numbers(n) PARTITIONED BY ALL CLUSTERED BY id"""
SCAN = """SELECT SUM(id), MIN(a + b + c), MAX(CONCAT(k, text)), SUM(ARRAY_LENGTH(list)) FROM t"""


@pytest.fixture(scope="module")
def segment_files(tmp_path_factory):
    """A warehouse of one segment, and what a scan of it gives."""
    folder = tmp_path_factory.mktemp("warehouse")
    with msq.connect(folder, ray="off") as db:
        db.sql(TABLE)
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
        return files, rows(db, SCAN)


@pytest.fixture
def size(bucket, segment_files):
    """Of the segment, once the warehouse has been copied to the bucket."""
    for path, content in segment_files[0].items():
        bucket.put(f"a/b/{path}", content)
    return max(map(len, segment_files[0].values()))


@pytest.fixture
def scan(s3, proxy, size, segment_files):
    """Checks a full scan's answer, and gives its requests for the segment."""

    def run():
        forget(proxy)
        assert rows(s3, SCAN) == segment_files[1]
        return [request for request in proxy.seen if request.is_segment]

    return run


def forget(proxy):
    """The requests so far, and what this process keeps of segments in memory."""
    proxy.seen.clear()
    SHELF.trim(0)


def copies_in(cache):
    return list(cache.glob("*/*.copy"))


def bytes_in(cache):
    return sum(path.stat().st_blocks * 512 for path in copies_in(cache))


def test_a_query_fetches_only_its_columns_and_blocks(s3, proxy, size):
    assert value(s3, "SELECT COUNT(*) FROM t WHERE id BETWEEN 5 AND 8 AND a > 2.5") == 2
    assert 0 < sum(request.size for request in proxy.seen) < size / 8


def test_a_limit_fetches_little_more_than_it_reads(s3, proxy, size):
    assert len(rows(s3, "SELECT * FROM t LIMIT 5", maxNumTasks=2)) == 5
    assert 0 < sum(request.size for request in proxy.seen) < size / 2


def test_a_scan_makes_few_requests_and_then_none(scan, proxy, size, s3):
    cold = scan()
    assert 0 < len(cold) < 50 and sum(request.size for request in cold) < 1.5 * size
    assert not scan()
    assert len(proxy.seen) <= 2


def test_the_cache_is_private_and_serves_other_connections(scan, bucket, proxy, cache):
    scan()
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.rglob("*")} == {0o700, 0o600}
    forget(proxy)
    with msq.connect(f"s3://{bucket.name}/a/b", ray="off") as other:
        other.sql(SCAN)
    assert not any(request.is_segment for request in proxy.seen)


def test_a_cache_folder_that_others_can_enter_is_not_used(scan, cache):
    (cache / f"msq-cache-{os.getuid()}").mkdir(0o755, parents=True)
    scan()
    assert not copies_in(cache)


@pytest.mark.parametrize("damage", ["zeros", "truncated", "scattered", "deleted"])
def test_a_damaged_cache_is_mended(scan, cache, size, damage):
    scan()
    [copy] = copies_in(cache)
    content = bytearray(copy.read_bytes())
    if damage == "zeros":  # As after a power cut, which kept the marks but not the blocks.
        content[:size] = bytes(size)
    for place in random.Random(0).sample(range(size), 20) if damage == "scattered" else ():
        content[place] ^= 1
    copy.write_bytes(content[: size // 2] if damage == "truncated" else content)
    if damage == "deleted":
        copy.unlink()
    assert scan()
    assert not scan()


@pytest.mark.parametrize("fault", ["garble", "truncate"])
@pytest.mark.parametrize("spared", [0, 4], ids=["footer", "pages"])
def test_bytes_that_were_damaged_on_the_way_are_fetched_again(scan, proxy, fault, spared):
    proxy.fail(lambda request: request.is_segment, *[None] * spared, fault)
    scan()
    assert proxy.struck == {fault: 1}


@pytest.mark.parametrize("limit", [0, 1, 6])
def test_the_cache_keeps_to_its_size(scan, cache, size, monkeypatch, limit):
    monkeypatch.setenv("MSQ_CACHE_SIZE", f"{limit}MB")
    assert size > limit << 20
    for _ in range(2):
        assert 0 < len(scan()) < 50
        assert bytes_in(cache) <= limit << 20


def test_the_copy_that_was_used_longest_ago_goes_first(s3, proxy, cache, monkeypatch):
    def is_cached(name):
        forget(proxy)
        value(s3, f"SELECT MAX(a + 1) FROM {name}")
        return not any(request.is_segment for request in proxy.seen)

    for name in "abcde":
        s3.sql(
            f"""INSERT INTO {name} SELECT SQRT(n) AS a FROM generate_series(1, 50000) AS numbers(n)
            PARTITIONED BY ALL"""
        )
    assert not any(map(is_cached, "abcd"))
    monkeypatch.setenv("MSQ_CACHE_SIZE", str(bytes_in(cache) * 9 // 8))
    assert [is_cached(name) for name in "aeab"] == [True, False, True, False]


def test_a_full_disk_only_turns_the_cache_off(scan, monkeypatch):
    refused = []

    def full(*arguments):
        refused.append(arguments)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "pwrite", full)
    assert scan() and scan() and refused


def test_a_frozen_process_that_holds_the_cache_only_turns_it_off(scan, cache, monkeypatch):
    monkeypatch.setattr(segment_cache, "_LOCK_SECONDS", 0.05)
    (folder := cache / f"msq-cache-{os.getuid()}").mkdir(0o700, parents=True)
    with open(folder / "lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert scan() and not bytes_in(cache)
    assert scan() and bytes_in(cache)


def test_a_wrong_cache_size_is_refused(s3, size, monkeypatch):
    monkeypatch.setenv("MSQ_CACHE_SIZE", "plenty")
    assert "MSQ_CACHE_SIZE" in fails(s3, SCAN).message


def test_check_reads_the_store_and_not_the_cache(scan, s3, bucket, segment_files):
    scan()
    [key] = bucket.keys(".seg")
    content = bytearray(segment_files[0][key.removeprefix("a/b/")])
    content[len(content) // 2] ^= 1
    bucket.put(key, bytes(content))
    assert fails(s3, "CHECK TABLE t").code == "CorruptSegment"


def test_a_warehouse_that_is_made_anew_shows_nothing_of_the_old(s3, bucket):
    for number in (1, 2):
        with msq.connect(f"s3://{bucket.name}/a/b", ray="off") as other:
            other.sql(EVENTS.replace("1 AS v", f"{number} AS v"))
        assert value(s3, "SELECT SUM(v + id - id) FROM t") == 48 * number
        for key in bucket.keys(""):
            bucket.client.delete_object(Bucket=bucket.name, Key=key)
