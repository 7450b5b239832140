"""The sockets that carry calls to an actor on the same node."""

import multiprocessing
import os
import secrets
import signal
import threading
import time
from concurrent.futures import Future
from multiprocessing import connection

import pytest

from msq.cluster import lines

pytestmark = pytest.mark.skipif(not lines.EXIST, reason="Only Linux has abstract sockets.")


def serve_reversed(parent):
    parent.send(lines.listen(lambda data: data[::-1]))
    signal.pause()


@pytest.fixture
def callee():
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve_reversed, args=(theirs,))
    process.start()
    yield process, ours.recv()
    process.kill()
    process.join()


def known(address):
    answer = Future()
    answer.set_result(address)
    return answer


def called(held, address, data):
    """Once a line has opened."""
    deadline = time.monotonic() + 30
    while (reply := held.call(data)) is None:
        assert time.monotonic() < deadline
        held.keep_one_free(lambda: known(address))
        time.sleep(0.01)
    return reply


def test_calls_at_once_each_get_their_own_reply(callee):
    held, messages = lines.Lines(), [secrets.token_bytes(size * 900) for size in range(100)]
    replies = [called(held, callee[1], data) for data in messages]
    assert [reply.result(30)[::-1] for reply in replies] == messages


def test_a_frozen_callee_holds_up_no_caller_and_its_death_is_told(callee):
    (process, address), held = callee, lines.Lines()
    assert called(held, address, b"ab").result(30) == b"ba"
    os.kill(process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)  # Until all its threads have.
    assert held.call(bytes(1 << 20)) is None
    reply = held.call(bytes(96 << 10))
    held.keep_one_free(lambda: known(address))
    assert held.call(b"") is None and not reply.done()
    process.kill()
    assert isinstance(reply.exception(30), lines.LineCut)


def test_closing_waits_for_the_threads_even_if_the_callee_is_frozen(callee):
    (process, address), held, told = callee, lines.Lines(), []
    called(held, address, b"ab").result(30)
    os.kill(process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)  # Until all its threads have.
    os.waitpid(process.pid, os.WUNTRACED)
    reply = held.call(b"ab")
    reply.add_done_callback(lambda _: time.sleep(0.1) or told.append(threading.current_thread()))
    held.close()
    assert isinstance(reply.exception(0), lines.LineCut)
    assert not told[0].is_alive()
    assert held.call(b"ab") is None


def test_a_caller_without_the_key_is_refused_and_others_are_served(callee):
    address = callee[1]
    with pytest.raises(multiprocessing.AuthenticationError):
        connection.Client(address.name, authkey=bytes(32))
    with connection.Client(address.name):  # It never answers the challenge.
        assert called(lines.Lines(), address, b"ab").result(30) == b"ba"
