"""Honest buyers: each arrives on time whatever became of the last, connects, and orders once."""

import asyncio
import socket
import time

from lab import addresses
from lab.network import Lab

PATIENCE_S = 1.0  # so a buyer whose SYN is lost goes unserved


async def order(source: str, request: bytes, body: bytes) -> None:
    """Returns when the shop's own answer has come."""
    loop = asyncio.get_running_loop()
    with socket.socket() as connection:
        connection.setblocking(False)
        connection.bind((source, 0))
        await loop.sock_connect(connection, (addresses.GATEWAY, 80))
        await loop.sock_sendall(connection, request)
        reply = b""
        while not (reply.startswith(b"HTTP/1.1 200 ") and reply.endswith(b"\r\n\r\n" + body)):
            more = await loop.sock_recv(connection, 4096)
            if not more:
                raise ConnectionError("closed without the shop's answer")
            reply += more


async def wait_of(source: str, request: bytes, body: bytes) -> float | None:
    started = time.monotonic()
    try:
        async with asyncio.timeout(PATIENCE_S):
            await order(source, request, body)
    except (TimeoutError, ConnectionError):
        return None
    return time.monotonic() - started


def buy(lab: Lab, request: bytes, body: bytes, count: int, seconds: float) -> list[float | None]:
    """How many seconds each buyer waited for `body`, or None if it never came."""
    sources = [addresses.crowd(number % 32_000) for number in range(count)]

    async def arrive() -> list[float | None]:
        started, visits = time.monotonic(), []
        for number, source in enumerate(sources):
            await asyncio.sleep(started + seconds * number / count - time.monotonic())
            visits.append(asyncio.create_task(wait_of(source, request, body)))
        return await asyncio.gather(*visits)

    with lab.client.entered():
        return asyncio.run(arrive())
