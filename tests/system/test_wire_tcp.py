"""Corners of TCP, with the Linux kernel as the peer that has to be satisfied."""

import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.addresses import (BACKEND_PORT, CLIENT, GATEWAY, GATEWAY6, REMOTE, REMOTE6, crowd,
                           endpoint)
from lab.backend import Backend, answer_ok
from lab.capture import Capture
from lab.frames import ACK, RST, SYN, parse_segment
from lab.messages import Connection, fetch, request, response
from lab.process import PATIENCE_S, wait_until
from shop import BUY, noise, request_of_size

FOUR_LCORES = {"lcores": [max(os.sched_getaffinity(0))] * 4}
FILE = noise(300_000)


def connect_with(host, *options):
    opened = host.tcp_socket(GATEWAY)
    for level, name, value in options:
        opened.setsockopt(level, name, value)
    opened.connect((GATEWAY, 80))
    return Connection(opened)


def await_segment(wire, is_wanted):
    deadline = time.monotonic() + PATIENCE_S
    while not ((segment := parse_segment(wire.recv(2048))) and is_wanted(segment)):
        assert time.monotonic() < deadline, "only other frames came"


@pytest.mark.lab(router=True)
@pytest.mark.parametrize("far, near, mtu", [(REMOTE, GATEWAY, 600), (REMOTE6, GATEWAY6, 1280)],
                         ids=["ipv4", "ipv6"])
def test_segments_shrink_to_fit_a_narrow_path_on_either_leg(lab, start_gateway, far, near, mtu):
    backend = Backend(lab, [far], host=lab.remote)
    backend.reply("/", response(FILE))
    gateway = start_gateway(servers=[endpoint(far, BACKEND_PORT)], dataplane=FOUR_LCORES)
    lab.router.ip(f"route add {far} dev eth1 mtu lock {mtu}")
    lab.router.sysctl("net.ipv6.icmp.ratelimit", 0)

    for _ in range(4):
        assert fetch(lab.remote, body=FILE, address=near).body == FILE
        assert backend.requests[-1].body == FILE
    assert gateway.stats()["events"]["path_mtu_reductions"] == 4 + len(backend.visits)


@pytest.mark.lab(router=True)
def test_segments_shrink_when_a_narrow_path_says_nothing(lab, backend, start_gateway):
    backend.reply("/file", response(FILE))
    gateway = start_gateway()
    client = Connection.open(lab.remote)
    assert client.ask(request()).status == 200  # a measured round trip shortens the timeouts
    with lab.dropping(lab.remote, received="ip length > 1280"):
        assert client.ask(request("/file")).body == FILE
    assert gateway.stats()["events"]["path_mtu_reductions"] == 0


def test_no_segment_exceeds_the_peers_mss(lab, backend, start_gateway):
    page = "p" * 900
    backend.reply("/", response(FILE))
    start_gateway([BUY], responses={"sold_out": {"body": page}}).cli("soldout", 1)
    lab.backend.ip(f"route add {GATEWAY} dev eth0 advmss 700")

    with Capture(lab, lab.backend) as at_backend:
        for mss in 536, 1220, 1460:
            option = socket.IPPROTO_TCP, socket.TCP_MAXSEG, mss
            with Capture(lab, lab.client) as at_client:
                assert connect_with(lab.client, option).ask(request_of_size(mss)).body == FILE
                assert connect_with(lab.client, option).ask(request("/buy/1")).body == page.encode()
            assert max(len(segment.payload) for segment in at_client.segments(GATEWAY)) == mss
    assert max(len(segment.payload) for segment in at_backend.segments(GATEWAY)) == 700


def test_clients_with_every_option_and_with_none_are_served(lab, backend, start_gateway):
    backend.reply("/", response(FILE))
    start_gateway()
    lab.client.sysctl("net.ipv4.tcp_ecn", 1)
    lab.client.sysctl("net.ipv4.tcp_fastopen", 5)  # data in the SYN, even with no cookie
    with Capture(lab, lab.client, "tcp[tcpflags] & tcp-syn != 0") as capture:
        eager = Connection(lab.client.tcp_socket(GATEWAY))
        eager.socket.setblocking(False)
        assert eager.socket.sendto(request(), socket.MSG_FASTOPEN, (GATEWAY, 80)) == len(request())
        eager.socket.settimeout(PATIENCE_S)
        assert eager.read_response().body == FILE

        for setting in "ecn", "sack", "timestamps", "window_scaling":
            lab.client.sysctl(f"net.ipv4.tcp_{setting}", 0)
        assert fetch(lab.client, body=FILE).body == FILE

    assert capture.segments(CLIENT)[0].payload == request()
    assert [seen.body for seen in backend.requests] == [b"", FILE]
    assert {answer.flags for answer in capture.segments(GATEWAY)} == {SYN | ACK}
    first, *_, last = capture.lines(f"src {GATEWAY}")
    assert "sackOK" in first and "wscale" in first and "TS" not in first
    assert "options [mss 1460]" in last


def test_a_zero_window_is_probed_when_its_update_is_lost(lab, backend, start_gateway):
    file = noise(5_000_000)
    backend.reply("/", response(file))
    gateway = start_gateway()
    wire = lab.client.raw_socket()
    client = connect_with(lab.client, (socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384))
    client.send(request())
    await_segment(wire, lambda segment: segment.source == CLIENT and segment.window == 0)
    assert gateway.stats()["gauges"]["buffers"] < 100

    with lab.dropping(lab.client, sent="meta l4proto tcp"):
        start = client.socket.recv(1 << 20)
    assert start + client.read(len(response(file)) - len(start)) == response(file)


def test_a_backend_that_does_not_read_closes_the_clients_window(lab, backend, start_gateway):
    file = noise(8_000_000)
    may_read = threading.Event()

    def read_late(seen, connection):
        may_read.wait()
        connection.read_body(seen)
        answer_ok(seen, connection)

    backend.on("/", read_late, read_body=False)
    start_gateway()
    with ThreadPoolExecutor() as threads:
        upload = threads.submit(fetch, lab.client, body=file)
        try:
            wait_until(lambda: "persist" in lab.client.run("ss", "--tcp", "--options").stdout,
                       "the client to probe a zero window")
        finally:
            may_read.set()
        assert upload.result().status == 200
    assert backend.requests[0].body == file


def test_a_port_that_is_reused_at_once_is_served(lab, backend, start_gateway):
    gateway = start_gateway([BUY])
    gateway.cli("soldout", 2)
    with Capture(lab, lab.client) as capture:
        for item, status in [(1, 200), (1, 200), (2, 410), (2, 410)] * 5:
            with Connection.open(lab.client, source_port=5000) as client:
                assert client.ask(request(f"/buy/{item}", {"Connection": "close"})).status == status
                assert client.read_to_end() == b""
            wait_until(lambda: not lab.client.tcp_states(GATEWAY), "the port to be free")

    flags = [segment.flags for segment in capture.segments()]
    assert flags.count(SYN) == flags.count(SYN | ACK)
    assert not any(flag & RST for flag in flags)
    assert gateway.verdicts() == {"admitted": 10, "sold_out": 10}


def test_a_port_is_served_again_after_its_reset_was_lost(lab, backend, start_gateway):
    gateway = start_gateway()
    with lab.dropping(lab.client, sent="tcp flags & rst == rst"):
        for _ in range(5):
            client = Connection.open(lab.client, source_port=5000)
            assert client.ask(request()).status == 200
            client.reset()
    assert len(backend.requests) == 5
    assert gateway.stats()["gauges"]["connections"] == 1


def test_a_browser_may_connect_early_and_ask_late_or_never(lab, backend, start_gateway, long_run):
    gateway = start_gateway()
    wire = lab.client.raw_socket()
    asking, leaving = (connect_with(lab.client, (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
                                    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1),
                                    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1))
                       for _ in range(2))
    for _ in range(2 * (50 if long_run else 1)):
        await_segment(wire, lambda segment: (segment.source, segment.flags) == (GATEWAY, ACK))
    leaving.finish()
    assert leaving.read_to_end() == b""
    assert gateway.stats()["events"]["connections_opened"] == 0
    assert asking.ask(request()).status == 200


@pytest.mark.parametrize("family", ["backends", "backends6"])
def test_every_lcore_follows_a_backend_to_its_new_mac(lab, backend, start_gateway, family):
    backend.reply("/once", response(headers={"Connection": "close"}), close=True)
    server = endpoint(getattr(lab, family)[0], BACKEND_PORT)
    gateway = start_gateway(servers=[server], dataplane=FOUR_LCORES)

    def statuses(target, count):
        with ThreadPoolExecutor(8) as threads:
            return set(threads.map(lambda n: fetch(lab.client, target, source=crowd(n)).status,
                                   range(count)))

    assert statuses("/pooled", 16) == {200}
    lab.backend.ip("link set eth0 address 02:00:00:00:ee:01")  # and it tells nobody
    assert statuses("/once", 200) == {200}
    assert len(backend.requests) == 216
    assert gateway.stats()["events"]["backend_retries"] == 0
