"""SIGTERM and kill -9 while buyers are ordering. The finer points are the engine's stories."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from operating import ADMITTED, SALE, SOLD_OUT, kill_and_await_successor

from lab.gateway import xdp_port
from lab.messages import Connection, fetch, request, response
from lab.process import wait_until

BUYERS = 3
MOST_ORDERS = 50_000


@contextmanager
def buyers(lab, prefix, failures=()):
    """Yields the status of each answered order, by its target. Only `failures` may happen."""
    statuses, numbers, done = {}, itertools.count(), threading.Event()

    def keep_ordering():
        while not done.wait(0.001) and (number := next(numbers)) < MOST_ORDERS:
            target = f"{prefix}?n={number}"
            with suppress(*failures), Connection.open(lab.client) as connection:
                connection.socket.settimeout(1 if failures else 30)
                statuses[target] = connection.ask(request(target, body=b"1")).status

    with ThreadPoolExecutor(BUYERS) as pool:
        running = [pool.submit(keep_ordering) for _ in range(BUYERS)]
        try:
            yield statuses
        finally:
            done.set()
        for buyer in running:
            buyer.result()


def await_more(statuses):
    enough = len(statuses) + 30
    wait_until(lambda: len(statuses) >= enough, "more answers")


def is_refused(lab):
    with suppress(ConnectionRefusedError), Connection.open(lab.client):
        return False
    return True


def test_sigterm_answers_every_order_that_reached_the_backend(lab, start_gateway, backend):
    release = threading.Event()
    backend.on("/slow", lambda _, connection: release.wait(30) and connection.send(response()))
    cpu = min(os.sched_getaffinity(0))
    ports = {"ports": xdp_port(lab, answer_syns="kernel")} if lab.driver == "xdp" else {}
    gateway = start_gateway(timeouts={"stop": "1min"}, dataplane={"lcores": [cpu, cpu]}, **ports)
    gateway.may_crash = True
    idle, slow = Connection.open(lab.client), Connection.open(lab.client)
    idle.ask(request("/"))
    slow.send(request("/slow", body=b"1"))
    wait_until(lambda: "/slow" in backend.targets, "the slow order")

    with buyers(lab, "/order", failures=(OSError, EOFError)) as statuses:
        await_more(statuses)
        gateway.process.send_signal(signal.SIGTERM)
        wait_until(lambda: is_refused(lab), "a refused connection")
        assert idle.read_to_end() == b""
    assert gateway.process.exit_code is None
    release.set()
    reply = slow.read_response()
    assert (reply.status, reply.header("Connection")) == (200, "close")
    assert gateway.process.wait() == 0
    assert sorted(target for target in backend.targets if "/order" in target) == sorted(
        target for target, status in statuses.items() if status == ADMITTED)
    assert "error" not in gateway.log and "cut off" not in gateway.log


@pytest.mark.driver("dpdk")
def test_neither_kill_lets_a_sold_out_order_through(lab, start_gateway, backend):
    gateway = start_gateway(**SALE)
    gateway.cli("soldout", "1")
    with buyers(lab, "/buy/1") as refused, buyers(lab, "/buy/2") as admitted:
        await_more(admitted)
        kill_and_await_successor(gateway, "controlplane")
        await_more(admitted)
    assert (set(refused.values()), set(admitted.values())) == ({SOLD_OUT}, {ADMITTED})

    with buyers(lab, "/buy/1", failures=(OSError, EOFError)) as refused:
        await_more(refused)
        kill_and_await_successor(gateway, "dataplane")
        await_more(refused)
    assert set(refused.values()) == {SOLD_OUT}
    assert sorted(backend.targets) == sorted(admitted)
    assert fetch(lab.client, "/buy/2").status == ADMITTED
