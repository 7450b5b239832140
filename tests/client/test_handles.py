"""Statements in the background: waiting, progress, cancelling and timeouts."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import fails, value

import msq
from msq.client import connection, job

ENDLESS = """
    INSERT INTO never SELECT SUM(MOD(n, 7)) AS total
    FROM TABLE(GENERATE_SERIES(1, 20000000000)) AS s(n) PARTITIONED BY ALL
"""


def running(db, **context):
    handle, deadline = db.submit(ENDLESS, context=context), time.monotonic() + 60
    while not handle.progress():
        assert time.monotonic() < deadline and not handle.done()
        time.sleep(0.005)
    return handle


def code_of(handle):
    with pytest.raises(msq.Error) as caught:
        handle.result(60)
    return caught.value.code


def test_a_handle_gives_the_last_result_and_its_stages(db):
    handle = db.submit("SELECT ?; SET sqlTimeZone = 'Asia/Tokyo'; SELECT ? + 1", [1, 2])
    assert list(handle.result()) == [(3,)]
    assert handle.done() and not handle.cancel()
    assert handle.progress() == handle.result().report.stages != ()


@pytest.mark.parametrize("sql", ["SELECT nothing", "SELECT '", "SELECT ?", ""])
def test_mistakes_come_from_the_result(db, sql):
    assert code_of(db.submit(sql)) == "InvalidInput"


def test_cancelling_stops_one_statement_and_publishes_nothing(db):
    first, second = running(db), running(db)
    assert first.cancel()
    assert code_of(first) == "Canceled"
    with pytest.raises(TimeoutError):
        second.result(0.01)
    assert value(db, "SELECT 1") == 1
    second.cancel()
    assert code_of(second) == "Canceled"
    assert second.progress() and not list(db.sql("SHOW TABLES"))


def test_a_timeout_strikes_with_nobody_waiting(db):
    ended, handle = threading.Event(), db.submit(ENDLESS, context={"timeout": 20})
    handle.add_done_callback(lambda _: ended.set())
    assert ended.wait(60)
    assert code_of(handle) == "QueryTimeout"


def test_a_queued_statement_can_be_canceled_or_time_out(db, monkeypatch):
    monkeypatch.setattr(job, "MAX_STATEMENTS_AT_ONCE", 1)
    first, doomed, patient = running(db), db.submit("SELECT 1"), db.submit("SELECT 2")
    doomed.cancel()
    assert code_of(doomed) == "Canceled"
    assert fails(db, "SELECT 3", timeout=20).code == "QueryTimeout"
    assert not patient.done()
    first.cancel()
    assert list(patient.result(60)) == [(2,)]


def test_too_many_unfinished_statements_are_refused(db, monkeypatch):
    monkeypatch.setattr(job, "_MAX_UNFINISHED", 1)
    running(db)
    assert fails(db, "SELECT 1").code == "QueryCapacityExceeded"


def test_a_statement_stops_waiting_for_a_slow_start(db, monkeypatch):
    go, start = threading.Event(), connection._start
    monkeypatch.setattr(connection, "_start", lambda *given: go.wait(60) and start(*given))
    assert fails(db, "SELECT 1", timeout=20).code == "QueryTimeout"
    handle = db.submit("SELECT 1")
    handle.cancel()
    assert code_of(handle) == "Canceled"
    go.set()
    assert value(db, "SELECT 1") == 1


def test_closing_cancels_what_runs(db):
    handles = [running(db), db.submit(ENDLESS)]
    db.close()
    assert [code_of(handle) for handle in handles] == ["Canceled"] * 2
    with pytest.raises(msq.Error, match="closed"):
        db.submit("SELECT 1")


def test_the_thread_that_waits_can_close_the_connection(db):
    with pytest.raises(msq.Error, match="Canceled"):
        db.sql(ENDLESS, progress=lambda stages: db.close())


def test_many_threads_get_their_own_answers(db):
    with ThreadPoolExecutor(8) as threads:
        handles = list(threads.map(lambda n: db.submit("SELECT ? * 2", [n]), range(80)))
    assert [list(handle.result(60)) for handle in handles] == [[(2 * n,)] for n in range(80)]


def test_a_program_can_end_while_a_statement_runs(tmp_path):
    program = f"""import msq, time
handle = msq.connect({str(tmp_path)!r}, "off").submit({ENDLESS!r})
while not handle.progress(): time.sleep(0.01)"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")
