"""What the tests that operate a gateway share: a small sale, and ways to look at it."""

import os
import select
import signal
import socket
import struct
from contextlib import contextmanager, suppress

from shop import noise

from lab.addresses import CLIENT, GATEWAY, GATEWAY6, is_ipv6
from lab.frames import Segment, ethernet
from lab.messages import fetch, response
from lab.process import is_running, wait_until

SALE = {"routes": [{"name": "buy", "path": "/buy/{item}"}], "blacklist": {"action": "refuse"}}
ADMITTED, BLOCKED, SOLD_OUT = 200, 403, 410


def buy(lab, item="1", source=None):
    address = GATEWAY6 if source and is_ipv6(source) else GATEWAY
    return fetch(lab.client, f"/buy/{item}", source=source, address=address).status


def assert_serves(lab, gateway, backend):
    """A refusal, and a large body each way, in both families. It needs SALE's route."""
    body = noise(300_000)
    backend.reply("/large", response(body))
    gateway.cli("soldout", "1")
    for address in GATEWAY, GATEWAY6:
        assert fetch(lab.client, "/buy/1", address=address).status == SOLD_OUT
        assert fetch(lab.client, "/large", body=body, address=address).body == body
        assert backend.requests[-1].body == body


def is_answered(lab, source, was_dropped):
    """Opens a connection, and waits until that succeeds or `was_dropped` says that it will not."""
    def is_open():
        return bool(select.select([], [attempt], [], 0)[1])

    address = GATEWAY6 if is_ipv6(source) else GATEWAY
    with lab.client.tcp_socket(address, source) as attempt:
        # A reset ends it, so that no later frame of its own can be dropped and counted.
        attempt.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        attempt.setblocking(False)
        attempt.connect_ex((address, 80))
        wait_until(lambda: is_open() or was_dropped(), "an answer or a drop")
        return is_open()


def send_to_a_frozen_dataplane(lab, gateway, count):
    frame = ethernet(lab.client.mac, lab.gateway.mac, Segment(CLIENT, 999, GATEWAY, 80).packet())
    wire = lab.switch.raw_socket("gateway-eth0")

    def send():
        with suppress(OSError):  # the veth's own queue is full
            return wire.send(frame)

    with frozen(gateway.status()["dataplane"]["pid"]):
        for _ in range(count):
            wait_until(send, "room in the veth")


def await_status(lab, status, item="1", source=None):
    """Gives up well before the periodic rescan could hide a missed notice from Redis."""
    wait_until(lambda: buy(lab, item, source) == status, f"status {status}", timeout_s=15)


def await_sync(gateway, in_sync=True):
    wait_until(lambda: gateway.status()["redis"]["in_sync"] == in_sync, f"in_sync: {in_sync}")


def await_saved(lab, list_name, key):
    """Until the list's file has a member that came from Redis."""
    path = lab.directory / "state" / f"{list_name}.state"
    record = struct.pack("!BH", 3, len(key)) + key
    wait_until(lambda: path.exists() and record in path.read_bytes(), f"{key} in {path}")


def await_warning(gateway, text):
    wait_until(lambda: any(text in warning for warning in gateway.status()["warnings"]), text)


def kill_and_await_successor(gateway, part):
    gateway.may_crash = True
    pid = gateway.status()[part]["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid), f"the {part} to end")
    gateway.wait_until_serving()
    assert gateway.status()[part]["pid"] != pid


@contextmanager
def awaiting_successor(gateway, reason):
    """For a change after which the dataplane ends itself."""
    pid = gateway.status()["dataplane"]["pid"]
    yield
    wait_until(lambda: not is_running(pid), "the dataplane to end")
    gateway.wait_until_serving()
    assert reason in gateway.log


@contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
