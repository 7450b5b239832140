"""A statement can be stopped while it waits for a store that does not answer."""

import threading
import time

import pytest
from storage_support import EVENTS
from support import fails, value

import msq
from segments import waiting


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(waiting, "_GRACE_SECONDS", 0.5)


@pytest.fixture
def held(proxy):
    """Holds back the wanted requests until its event is set."""
    release = threading.Event()

    def hold(wanted):
        proxy.choose = lambda request: release if wanted(request) else None
        return release

    yield hold
    release.set()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def canceled_once_held(db, proxy, sql):
    """The error's code. Had it waited for silence to end the request, that would be sent again."""
    handle = db.submit(sql)
    eventually(lambda: proxy.struck)
    handle.cancel()
    with pytest.raises(msq.Error) as caught:
        handle.result()
    return caught.value.code


@pytest.mark.parametrize(
    ("sql", "method", "path"),
    [
        ("SELECT * FROM t", "HEAD", ".commit"),
        ("SELECT * FROM 's3://{}/in.csv'", "HEAD", "in.csv"),
        ("SELECT * FROM 's3://{}/in.csv'", "GET", "in.csv"),
        ("DROP TABLE t", "PUT", ".lease"),
        ("INSERT INTO EXTERN(s3(bucket => '{}', prefix => 'out')) AS CSV SELECT 1", "GET", "out"),
    ],
    ids=range(5),
)
def test_a_silent_store_does_not_hold_a_canceled_statement(
    s3, bucket, proxy, held, sql, method, path
):
    s3.sql(EVENTS)
    bucket.put("in.csv", "n\n1\n")
    held(lambda request: request.method == method and path in request.path)
    assert canceled_once_held(s3, proxy, sql.format(bucket.name)) == "Canceled"
    assert proxy.struck.total() == 1
    proxy.choose = lambda request: None
    assert value(s3, "SELECT SUM(v) FROM t") == 48


def test_a_timeout_holds_behind_another_statement_that_waits(s3, proxy, held):
    s3.sql(EVENTS)
    release = held(lambda request: True)
    first = s3.submit("SELECT COUNT(*) FROM t")
    eventually(lambda: proxy.struck)
    assert fails(s3, "SELECT COUNT(*) FROM t", timeout=50).code == "QueryTimeout"
    assert proxy.struck.total() == 1
    release.set()
    assert first.result().to_arrow().column(0).to_pylist() == [48]


@pytest.mark.parametrize("grain", ["ALL", "DAY"])
def test_a_segment_that_lands_after_a_cancel_is_deleted(s3, bucket, proxy, held, grain):
    release = held(lambda request: request.method == "PUT" and request.is_segment)
    assert canceled_once_held(s3, proxy, EVENTS.replace("BY DAY", f"BY {grain}")) == "Canceled"
    release.set()
    eventually(lambda: all(each.is_answered for each in proxy.seen))
    eventually(lambda: not bucket.keys(".seg"))


def test_a_commit_that_may_yet_land_is_not_called_canceled(s3, bucket, proxy, held):
    release = held(lambda request: request.is_commit)
    assert canceled_once_held(s3, proxy, EVENTS) == "CommitUnknown"
    release.set()
    eventually(lambda: bucket.keys(".commit"))
    assert value(s3, "SELECT SUM(v + id - id) FROM t") == 48
