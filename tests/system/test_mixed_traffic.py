"""Seeded clients that do everything at once. Each must get its own replies, whole and in order."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from lab.addresses import crowd
from lab.messages import Connection, chunked, request, response
from lab.process import wait_until
from shop import BUY, JSON, ORDER

SIZES = [0, 1, 100, 1459, 1460, 2047, 2048, 2049, 20_000, 60_000]
CHUNKED = {"Transfer-Encoding": "chunked"}


def pieces(data, chance):
    cuts = sorted({0, len(data), *(chance.randint(0, len(data)) for _ in range(4))})
    return [data[start:end] for start, end in zip(cuts, cuts[1:])]


def echo_in_any_framing(seen, connection):
    chance = random.Random(seen.target)
    body = seen.target.encode() + seen.body
    replies = [response(body), response(chunked(*pieces(body, chance)), headers=CHUNKED),
               response(None, 103) + response(body),
               response(body, headers={"Connection": "close"}), b"HTTP/1.0 200 OK\r\n\r\n" + body]
    choice = chance.randrange(len(replies))
    for piece in pieces(replies[choice], chance):
        connection.send(piece)
    if choice >= 3:
        connection.close()


@dataclass
class Exchange:
    data: bytes
    echo: bytes | None  # None for one that is sold out


def invent_exchange(name, chance):
    item = chance.choice([1, 1, 42])
    headers = {"X-Padding": "p" * chance.choice([0, 0, 1400, 9000])}
    if chance.random() < 0.5:
        target, headers = f"/order?{name}", headers | JSON
        body = (b'{"sku": %d}' % item).rjust(chance.choice(SIZES))
    else:
        target, body = f"/buy/{item}?{name}", chance.randbytes(chance.choice([*SIZES, 400_000]))
    if chance.random() < 0.5:
        data = request(target, headers | CHUNKED, chunked(*pieces(body, chance)))
    else:
        data = request(target, headers, body)
    return Exchange(data, None if item == 42 else target.encode() + body)


def converse(client, seed):
    chance = random.Random(seed)
    exchanges = [invent_exchange(f"{seed}.{n}", chance) for n in range(chance.randint(1, 8))]
    # Opened by an admitted request, since a refusal at the door would end it.
    assert client.ask(request()).status == 200
    stream = b"".join(exchange.data for exchange in exchanges)
    if chance.random() < 0.2:
        client.send(stream[:chance.randint(0, min(len(stream), 30_000))])
        chance.choice([client.close, client.reset])()
        return

    with client, ThreadPoolExecutor(1) as writer:
        for piece in pieces(stream, chance):
            writer.submit(client.send, piece)
        for exchange in exchanges:
            while (reply := client.read_response()).status == 103:
                pass
            assert reply.status == (200 if exchange.echo else 410), f"seed {seed}"
            assert reply.body == (exchange.echo or b'{"error":"sold_out"}'), f"seed {seed}"


@pytest.mark.parametrize("lcores", [1, 3])
def test_everyone_gets_their_own_replies_and_nothing_is_held_afterwards(lab, backend, start_gateway,
                                                                        long_run, lcores):
    for path in "/order", "/buy/1":
        backend.on(path, echo_in_any_framing)
    gateway = start_gateway([BUY, ORDER], timeouts={"backend_idle": "500ms"},
                            dataplane={"lcores": [max(os.sched_getaffinity(0))] * lcores,
                                       "tables": {"buffer_megabytes": 48}})
    gateway.cli("soldout", 42)

    def visit(seed):
        converse(Connection.open(lab.client, source=crowd(seed)), seed)

    with ThreadPoolExecutor(12) as clients:
        list(clients.map(visit, range(10_000 if long_run else 200)))
    orders = [target for target in backend.targets if target != "/"]
    assert len(set(orders)) == len(orders)
    wait_until(lambda: not any(gateway.stats()["gauges"].values()), "Rushgate to hold nothing")
