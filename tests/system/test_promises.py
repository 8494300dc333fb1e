"""The parts of docs/promises.md that only real threads and a real start can show."""

import ctypes
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from operating import ADMITTED, SALE, SOLD_OUT, buy, kill_and_await_successor

from lab.addresses import GATEWAY, crowd
from lab.frames import ACK, SYN, Segment, ethernet, parse_segment
from lab.gateway import port_configs
from lab.process import wait_until

pytestmark = pytest.mark.usefixtures("backend")

NOBODY = "198.19.200.1"  # no host has it, so no kernel answers the answer
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


def ptrace(request, thread):
    if ctypes.CDLL(None, use_errno=True).ptrace(request, thread, None, None) != 0:
        raise OSError(ctypes.get_errno(), "ptrace")


@contextmanager
def halted(thread):
    """A signal would stop the whole process."""
    ptrace(PTRACE_SEIZE, thread)
    try:
        ptrace(PTRACE_INTERRUPT, thread)
        os.waitpid(thread, WAIT_FOR_THREADS)
        yield
    finally:
        ptrace(PTRACE_DETACH, thread)


def thread_named(gateway, name):
    tasks = Path(f"/proc/{gateway.status()['dataplane']['pid']}/task").iterdir()
    return next(int(task.name) for task in tasks if (task / "comm").read_text().strip() == name)


def send(lab, wire, port, flags):
    segment = Segment(NOBODY, port, GATEWAY, 80, flags=flags)
    wire.send(ethernet(lab.client.mac, lab.gateway.mac, segment.packet()))


def cookie_for(lab, wire, port):
    def answer():
        send(lab, wire, port, SYN)
        try:
            while True:
                segment = parse_segment(wire.recv(2048))
                if segment and (segment.destination, segment.destination_port) == (NOBODY, port):
                    return segment
        except TimeoutError:
            return None

    wire.settimeout(0.5)
    return wait_until(answer, "a SYN-ACK").sequence


def test_lcores_serve_on_while_the_control_thread_is_halted(lab, start_gateway):
    """Promise 6."""
    gateway = start_gateway(**SALE)
    gateway.cli("soldout", "1")
    with halted(gateway.status()["dataplane"]["pid"]):
        assert (buy(lab, "1"), buy(lab, "2", source=crowd(1))) == (SOLD_OUT, ADMITTED)


def test_an_lcore_drops_what_a_halted_one_has_no_room_for_and_goes_on(lab, start_gateway):
    """Promises 5 and 6. The port has one queue, so lcore 0 hands half of the ACKs over."""
    cpus = sorted(os.sched_getaffinity(0))
    ports = port_configs(lab, "net_af_packet" if lab.driver == "dpdk" else None)
    gateway = start_gateway(ports=ports, dataplane={"lcores": [cpus[0], cpus[-1]]})
    wire = lab.client.raw_socket()

    with halted(thread_named(gateway, "lcore-1")):
        for first_port in range(10_000, 16_000, 100):
            for port_number in range(first_port, first_port + 100):
                send(lab, wire, port_number, ACK)
            cookie_for(lab, wire, first_port)
    assert gateway.stats()["drops"]["hand_over_full"] > 0
    assert buy(lab) == ADMITTED


def test_each_start_makes_other_cookies(lab, start_gateway):
    """Promise 8. Of three starts, two share a 64-second epoch, which alone would not differ."""
    gateway = start_gateway()
    cookies = [cookie_for(lab, lab.client.raw_socket(), 10_000)]
    for _ in range(2):
        kill_and_await_successor(gateway, "dataplane")
        cookies.append(cookie_for(lab, lab.client.raw_socket(), 10_000))
    assert len(set(cookies)) == 3
