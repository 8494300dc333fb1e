"""Under each kind of flood, memory stays flat and honest buyers get through.

Every flood has a fixed count, and stops early at a deadline. Forged sources are lab addresses.
"""

import random
import re
import socket
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice, takewhile
from pathlib import Path

import pytest

from lab.addresses import GATEWAY, GATEWAY6, crowd, is_ipv6
from lab.frames import ACK, PROTOCOL_TCP, SYN, Segment, ethernet, ip_packet
from lab.messages import Connection, fetch, request
from lab.process import wait_until
from shop import BUY, allowance, as_user, noise

LONGEST_FLOOD_S = 60
MOST_OPEN_SOCKETS = 600
# Stacks and the C library touch a few pages late. One byte kept for each frame would show.
MEMORY_SLACK_KB = 64


def resident_kb(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def bounded(items, count):
    deadline = time.monotonic() + LONGEST_FLOOD_S
    return takewhile(lambda _: time.monotonic() < deadline, islice(items, count))


class Sale:
    def __init__(self, lab, gateway):
        self.lab = lab
        self.gateway = gateway
        self.buyers = 0
        self.pid = gateway.status()["dataplane"]["pid"]
        gateway.cli("soldout", "gone")
        self.serve_a_buyer()

    def serve_a_buyer(self):
        """With a head and a body in segments of their own, as a browser sends them."""
        self.buyers += 1
        user, source = as_user(f"honest{self.buyers}"), crowd(20_000 + self.buyers % 10_000)
        with Connection.open(self.lab.client, source=source) as buyer:
            head, body = request("/buy/1", user, b"one").split(b"\r\n\r\n")
            buyer.send(head + b"\r\n\r\n")
            assert buyer.ask(body).status == 200
        assert fetch(self.lab.client, "/buy/gone", user, source=source).status == 410

    def withstand(self, flood, *arguments):
        """Returns the counters afterwards."""
        before_kb = resident_kb(self.pid)
        with ThreadPoolExecutor(1) as thread:
            flooding = thread.submit(flood, self.lab, *arguments)
            while not flooding.done():
                self.serve_a_buyer()
                time.sleep(0.02)
            flooding.result()
        self.serve_a_buyer()
        assert resident_kb(self.pid) - before_kb <= MEMORY_SLACK_KB
        return self.gateway.stats()


@pytest.fixture
def open_sale(lab, nginx, start_gateway):
    def start(**tables):
        route = {**BUY, "limits": [allowance("user", 1)]}
        return Sale(lab, start_gateway([route], service={"user": "cookie:uid"},
                                       dataplane={"tables": tables}))
    return start


def forged_segment(dice, flags, payload=b"", options=b""):
    """From an address that no host has, so that no kernel answers the answer."""
    source = dice.choice([f"198.19.{dice.randrange(192, 256)}.{dice.randrange(1, 255)}",
                          f"2001:db8:dead:{dice.getrandbits(16):x}::1"])
    return Segment(source, dice.randrange(1024, 65536), GATEWAY6 if is_ipv6(source) else GATEWAY,
                   80, dice.getrandbits(32), dice.getrandbits(32), flags, payload, options=options)


def syn(dice):
    return forged_segment(dice, SYN).packet()


def ack(dice):
    return forged_segment(dice, ACK, dice.choice([b"", request("/buy/1")])).packet()


def garbage(dice):
    segment = forged_segment(dice, dice.getrandbits(8), dice.randbytes(dice.randrange(200)),
                             dice.randbytes(dice.randrange(41)))
    packet = segment.packet()
    protocol = dice.choice([PROTOCOL_TCP, 0, 1, 17, 43, 44, 58, 60])
    return dice.choice([packet, packet[:dice.randrange(1, len(packet))],
                        ip_packet(segment.source, segment.destination, protocol, segment.payload)])


def send_frames(lab, make_packet, count):
    dice = random.Random(count)
    frames = [ethernet(lab.client.mac, lab.gateway.mac, make_packet(dice))
              for _ in range(count // 25)]
    wire = lab.client.raw_socket()
    for frame in bounded(cycle(frames), count):
        with suppress(OSError):  # a full queue loses the frame
            wire.send(frame)


def send_and_stall(lab, data, count):
    held = deque()
    for number in bounded(range(count), count):
        opened = lab.client.tcp_socket(GATEWAY, crowd(number % 20_000))
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        opened.connect((GATEWAY, 80))
        held.append(Connection(opened))
        with suppress(ConnectionError):  # evicted already
            held[-1].send(data)
        if len(held) > MOST_OPEN_SOCKETS:
            held.popleft().reset()


def send_new_users(lab, count):
    with Connection.open(lab.client) as bot:
        for batch in bounded(range(count // 100), count):
            bot.send(b"".join(request("/buy/1", as_user(f"{batch}-{n}")) for n in range(100)))
            assert {bot.read_response().status for _ in range(100)} == {200}


def test_floods_of_syns_acks_and_garbage_cost_nothing(open_sale, long_run):
    sale = open_sale()
    count = 2_000_000 if long_run else 50_000
    assert sale.withstand(send_frames, syn, count)["events"]["syns_answered"] > 1000
    assert sale.withstand(send_frames, ack, count)["drops"]["stranger"] > 500
    stats = sale.withstand(send_frames, garbage, count)
    assert stats["drops"]["malformed"] > 100
    assert stats["events"]["connections_opened"] == stats["requests"]["admitted"] == sale.buyers


def test_a_flood_of_half_sent_requests_evicts_its_own(open_sale, long_run):
    sale = open_sale(unfinished_connections=256)
    half = request("/buy/1", {"X-Padding": "p" * 3000})[:-2]
    stats = sale.withstand(send_and_stall, half, 30_000 if long_run else 800)
    assert stats["events"]["connections_evicted"] > 0
    assert stats["gauges"]["unfinished_connections"] <= 256
    assert stats["requests"]["admitted"] == sale.buyers


def test_a_flood_of_unread_replies_leaves_room_for_orders(nginx, open_sale, long_run):
    (nginx.root / "large").write_bytes(noise(1_000_000))
    sale = open_sale(buffer_megabytes=8)
    sale.withstand(send_and_stall, request("/large"), 10_000 if long_run else 300)
    wait_until(lambda: sale.gateway.stats()["events"]["client_timeouts"],
               "those who hold scarce buffers to be reset", timeout_s=20)


def test_a_flood_of_new_user_ids_fills_the_buckets_and_no_more(open_sale, long_run):
    sale = open_sale(buckets=1024)
    stats = sale.withstand(send_new_users, 300_000 if long_run else 4000)
    assert stats["events"]["limits_skipped"] > 0
    # The flood did not push out the bucket of one who came before it.
    assert fetch(sale.lab.client, "/buy/1", as_user("honest1")).status == 429
