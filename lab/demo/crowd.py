"""The crowd: real TCP connections from thousands of addresses, and what each was told."""

import asyncio
import random
import socket
import ssl
from collections import Counter
from dataclasses import dataclass
from typing import Callable

from lab.addresses import GATEWAY, crowd
from lab.messages import request
from lab.process import PATIENCE_S
from lab.tls import HTTPS_PORT

BUYERS = 12_000
BOTS, BOT_REQUESTS = 20, 9000
BLACKLISTED = 3000
FIRST_BLACKLISTED = 112 * 256  # sale.yaml lists the addresses from here on

REQUESTS_PER_SECOND = 3000
MOST_AT_ONCE = 500  # under the usual limit of 1024 open files
BATCH = 30

# The crowd's own handshakes are slow, so over HTTPS it is this many times smaller and slower.
HTTPS_THINNING = 10

# Under the kernel's first retransmission, so that each attempt is one SYN.
BLACKLISTED_PATIENCE_S = 0.5

OUTCOMES = {429: "limited", 410: "sold out", 409: "too late", 201: "sold"}

# Requests by kind of visitor and outcome.
Tally = Counter[tuple[str, str]]


@dataclass
class Attempt:
    kind: str
    address: str
    user: str


def plan(thinning: int = 1) -> list[Attempt]:
    attempts = [Attempt("buyers", crowd(n), f"buyer{n}") for n in range(BUYERS)]
    attempts += [Attempt("bots", crowd(BUYERS + n % BOTS), f"bot{n}") for n in range(BOT_REQUESTS)]
    attempts += [Attempt("blacklisted", crowd(FIRST_BLACKLISTED + n), f"scalper{n}")
                 for n in range(BLACKLISTED)]
    attempts = [each for n, each in enumerate(attempts) if n // BOTS % thinning == 0]
    random.shuffle(attempts)
    return attempts


async def ask_plainly(connection: socket.socket, order: bytes) -> bytes:
    loop = asyncio.get_running_loop()
    await loop.sock_sendall(connection, order)
    reply = b""
    while part := await loop.sock_recv(connection, 4096):
        reply += part
    return reply


async def ask_securely(connection: socket.socket, order: bytes, tls: ssl.SSLContext) -> bytes:
    reader, writer = await asyncio.open_connection(sock=connection, ssl=tls,
                                                   server_hostname=GATEWAY)
    try:
        writer.write(order)
        return await reader.read()
    finally:
        writer.close()
        await writer.wait_closed()


async def try_to_buy(attempt: Attempt, item: str, tls: ssl.SSLContext | None) -> str:
    loop = asyncio.get_running_loop()
    with socket.socket() as connection:
        connection.setblocking(False)
        connection.bind((attempt.address, 0))
        try:
            async with asyncio.timeout(BLACKLISTED_PATIENCE_S if attempt.kind == "blacklisted"
                                       else PATIENCE_S):
                await loop.sock_connect(connection, (GATEWAY, HTTPS_PORT if tls else 80))
        except TimeoutError:
            return "dropped"
        headers = {"Cookie": f"uid={attempt.user}", "Connection": "close"}
        order = request(f"/buy/{item}", headers, b"")
        async with asyncio.timeout(PATIENCE_S):
            reply = await (ask_securely(connection, order, tls) if tls
                           else ask_plainly(connection, order))
    status = int(reply[9:12] or 0)
    return OUTCOMES.get(status, f"status {status}")


async def rush(attempts: list[Attempt], item: str, show: Callable[[Tally], None],
               tls: ssl.SSLContext | None = None) -> Tally:
    tally: Tally = Counter()
    batch_s = BATCH / REQUESTS_PER_SECOND * (HTTPS_THINNING if tls else 1)
    room = asyncio.Semaphore(MOST_AT_ONCE)

    async def visit(attempt: Attempt) -> None:
        try:
            outcome = await try_to_buy(attempt, item, tls)
        except OSError as error:
            outcome = type(error).__name__
        tally[attempt.kind, outcome] += 1
        room.release()

    async with asyncio.TaskGroup() as visits:
        for first in range(0, len(attempts), BATCH):
            pace = asyncio.create_task(asyncio.sleep(batch_s))
            for attempt in attempts[first:first + BATCH]:
                await room.acquire()
                visits.create_task(visit(attempt))
            await pace
            show(tally)
    return tally
