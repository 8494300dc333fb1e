"""TLS clients that can keep a server busy from one core.

A handshake costs OpenSSL's client more than its server. So a batch of clients does its
cryptography while the clock is stopped, and only moves bytes while it runs. A flood does none:
it sends one ClientHello over and over, and hangs up on the answer.
"""

import os
import select
import socket
import ssl
import struct
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count, islice
from typing import Callable, Iterator, Sequence

from lab.addresses import GATEWAY, crowd
from lab.process import PATIENCE_S, LabError
from lab.tls import HTTPS_PORT, SHOP_NAME

CIPHER = "TLS_AES_128_GCM_SHA256"
BATCH = 256
SOURCES = 30_000
FLOOD_CONNECTIONS = 256
MOST_FLOOD_HELLOS = 2_000_000


@dataclass
class Stopwatch:
    elapsed_s: float = 0
    busy_s: float = 0  # of the clients themselves

    @contextmanager
    def running(self) -> Iterator[None]:
        started, started_cpu = time.monotonic(), time.thread_time()
        yield
        self.busy_s += time.thread_time() - started_cpu
        self.elapsed_s += time.monotonic() - started


def open_socket(source: str) -> socket.socket:
    opened = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    opened.bind((source, 0))
    return opened


class Client:
    def __init__(self, context: ssl.SSLContext, session: ssl.SSLSession | None = None) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=SHOP_NAME,
                                    session=session)
        with suppress(ssl.SSLWantReadError):
            self.tls.do_handshake()
        self.flight = self._outgoing.read()

    def answer(self, connection: socket.socket, request: bytes) -> None:
        """Makes the next flight: its Finished, and the request."""
        connection.settimeout(PATIENCE_S)
        while self.tls.version() is None:
            if not self._incoming.write(connection.recv(65536)):
                raise LabError("the server closed in the middle of a handshake")
            with suppress(ssl.SSLWantReadError):
                self.tls.do_handshake()
        connection.setblocking(False)
        self.tls.write(request)
        self.flight = self._outgoing.read()

    def read_reply(self, connection: socket.socket) -> bytes:
        reply = b""
        self._incoming.write(connection.recv(65536))
        with suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while part := self.tls.read(65536):
                reply += part
        return reply


def time_flights(watch: Stopwatch, connections: Sequence[socket.socket], clients: Sequence[Client],
                 begin: Callable[[socket.socket], object], awaited: int) -> None:
    """Until each connection has sent its flight and then seen the awaited event."""
    flights = {connection.fileno(): (connection, client.flight)
               for connection, client in zip(connections, clients)}
    unbegun, left = list(connections), len(connections)
    with select.epoll() as poller, watch.running():
        started = time.monotonic()
        while left:
            if unbegun:
                begin(unbegun[-1])
                poller.register(unbegun.pop(), select.EPOLLOUT | select.EPOLLONESHOT)
            if not (events := poller.poll(0 if unbegun else PATIENCE_S)) and (
                    time.monotonic() - started > PATIENCE_S):
                raise LabError(f"{left} handshakes got no answer")
            for descriptor, _ in events:
                if unsent := flights.pop(descriptor, None):
                    unsent[0].send(unsent[1])
                    poller.modify(descriptor, awaited | select.EPOLLONESHOT)
                else:
                    left -= 1


def time_batch(watch: Stopwatch, clients: Sequence[Client], sources: Sequence[str], request: bytes,
               reply_end: bytes) -> None:
    """What the server takes from the first SYN to its last FIN."""
    with ExitStack() as cleanup:
        connections = [cleanup.enter_context(open_socket(source)) for source in sources]
        time_flights(watch, connections, clients,
                     lambda each: each.connect_ex((GATEWAY, HTTPS_PORT)), select.EPOLLIN)
        for client, connection in zip(clients, connections):
            client.answer(connection, request)
        time_flights(watch, connections, clients, lambda _: None, select.EPOLLRDHUP)
        for client, connection in zip(clients, connections):
            reply, cipher = client.read_reply(connection), client.tls.cipher()
            if not reply.endswith(reply_end) or not cipher or cipher[0] != CIPHER:
                raise LabError(f"a handshake with {cipher} led to the reply {reply!r}")


def rate(context: ssl.SSLContext, resumes: bool, seconds: float, most: int, request: bytes,
         reply_end: bytes) -> tuple[float, float]:
    """Connections a second, and the share of that time in which the clients were busy.

    A first batch, which is not timed, fetches tickets.
    """
    sources = (crowd(number % SOURCES) for number in count())
    size = min(BATCH, most)

    def run_batch(watch: Stopwatch, sessions: list[ssl.SSLSession | None]) -> list[Client]:
        clients = [Client(context, session) for session in sessions]
        time_batch(watch, clients, list(islice(sources, size)), request, reply_end)
        if [client.tls.session_reused for client in clients] != list(map(bool, sessions)):
            raise LabError("the server did not resume exactly the sessions that had a ticket")
        if any(client.tls.session == spent for client, spent in zip(clients, sessions)):
            raise LabError("the server saved itself the work of a new ticket")
        return clients

    clients = run_batch(Stopwatch(), [None] * size)
    done, watch = 0, Stopwatch()
    while watch.elapsed_s < seconds and done < most:
        clients = run_batch(watch, [each.tls.session if resumes else None for each in clients])
        done += size
    return done / watch.elapsed_s, watch.busy_s / watch.elapsed_s


def flood(context: ssl.SSLContext, seconds: float) -> float:
    """Answered ClientHellos a second. Each comes from another address."""
    hello = Client(context).flight
    sources = [crowd(number) for number in range(SOURCES)]
    connections: dict[int, socket.socket] = {}
    begun = answered = 0
    print("flooding", flush=True)
    # It yields the clients' core, so that buyers there wait only for the server.
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    with select.epoll() as poller:
        started = time.monotonic()
        while (elapsed_s := time.monotonic() - started) < seconds and begun < MOST_FLOOD_HELLOS:
            while len(connections) < FLOOD_CONNECTIONS:
                connection = open_socket(sources[begun % SOURCES])
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection.connect_ex((GATEWAY, HTTPS_PORT))
                poller.register(connection, select.EPOLLOUT)
                connections[connection.fileno()] = connection
                begun += 1
            for descriptor, event in poller.poll(0.1):
                if event == select.EPOLLOUT:
                    with suppress(ConnectionError):
                        connections[descriptor].send(hello)
                    poller.modify(descriptor, select.EPOLLIN)
                else:
                    answered += event == select.EPOLLIN
                    connections.pop(descriptor).close()
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return answered / elapsed_s


def main(kind: str, seconds: str, most: str = "", request: str = "", reply_end: str = "") -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if kind == "flood":
        print(flood(context, float(seconds)))
    else:
        print(*rate(context, kind == "resumed", float(seconds), int(most), request.encode(),
                    reply_end.encode()))


if __name__ == "__main__":
    main(*sys.argv[1:])
