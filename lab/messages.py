"""HTTP/1 byte by byte, for both ends. It writes whatever it is told to, and reads strictly."""

import re
import select
import socket
import struct
from dataclasses import dataclass, field
from typing import Iterable, Mapping, Self

from lab.addresses import GATEWAY
from lab.host import Host
from lab.process import LabError

Fields = list[tuple[str, str]]
Headers = Mapping[str, str] | Iterable[tuple[str, str]]


def compose(first_line: str, headers: Headers, body: bytes | None, defaults: Fields) -> bytes:
    fields = list(headers.items() if isinstance(headers, Mapping) else headers)
    names = {name.lower() for name, _ in fields}
    if body is not None and "transfer-encoding" not in names:
        defaults = [*defaults, ("Content-Length", str(len(body)))]
    fields = [default for default in defaults if default[0].lower() not in names] + fields
    lines = [first_line, *(f"{name}: {value}" for name, value in fields), "", ""]
    return "\r\n".join(lines).encode("latin-1") + (body or b"")


def request(target: str = "/", headers: Headers = (), body: bytes | None = None,
            method: str | None = None, version: str = "1.1") -> bytes:
    """A GET, or a POST if there is a body. Host and Content-Length are added when not given."""
    method = method or ("GET" if body is None else "POST")
    return compose(f"{method} {target} HTTP/{version}", headers, body, [("Host", "shop.example")])


def response(body: bytes | None = b"ok", status: int = 200, headers: Headers = ()) -> bytes:
    return compose(f"HTTP/1.1 {status} Lab", headers, body, [])


def chunked(*parts: bytes, trailers: bytes = b"") -> bytes:
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts)
    return chunks + b"0\r\n" + trailers + b"\r\n"


@dataclass
class Message:
    head: bytes  # exactly as it arrived
    words: list[str]  # of the first line
    fields: Fields
    body: bytes = b""
    trailers: Fields = field(default_factory=list)

    @property
    def method(self) -> str:
        return self.words[0]

    @property
    def target(self) -> str:
        return self.words[1]

    @property
    def status(self) -> int:
        return int(self.words[1])

    def values(self, name: str) -> list[str]:
        return [value for own, value in self.fields if own.lower() == name.lower()]

    def header(self, name: str) -> str | None:
        """Repeated lines are joined with commas."""
        return ", ".join(values) if (values := self.values(name)) else None


class Connection:
    """Reading past the peer's FIN raises EOFError, and past its reset ConnectionResetError."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self._unread = bytearray()

    @classmethod
    def open(cls, host: Host, address: str = GATEWAY, port: int = 80, source: str | None = None,
             source_port: int = 0) -> Self:
        opened = host.tcp_socket(address, source, source_port)
        opened.connect((address, port))
        return cls(opened)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()

    def finish(self) -> None:
        """Sends FIN, and can still read."""
        self.socket.shutdown(socket.SHUT_WR)

    def reset(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def ask(self, data: bytes) -> Message:
        """Sends one request, and returns the final reply."""
        self.send(data)
        while True:
            reply = self.read_response(to_head=data.startswith(b"HEAD "))
            if reply.status >= 200 or reply.status == 101:
                return reply

    def is_silent_for(self, seconds: float) -> bool:
        """No byte, FIN or reset."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return not self._unread and not poller.poll(seconds * 1000)

    def read(self, length: int) -> bytes:
        while len(self._unread) < length:
            self._receive()
        data = bytes(self._unread[:length])
        del self._unread[:length]
        return data

    def read_through(self, mark: bytes) -> bytes:
        while (position := self._unread.find(mark)) < 0:
            self._receive()
        return self.read(position + len(mark))

    def read_to_end(self) -> bytes:
        try:
            while True:
                self._receive()
        except EOFError:
            return self.read(len(self._unread))

    def read_head(self) -> Message:
        head = self.read_through(b"\r\n\r\n")
        first_line, *lines = head[:-4].decode("latin-1").split("\r\n")
        if not re.fullmatch(r"HTTP/1\.[01] \d{3} [^\r\n]*|\S+ \S+ HTTP/1\.[01]", first_line):
            raise LabError(f"not the start of an HTTP message: {first_line[:200]!r}")
        return Message(head, first_line.split(" ", 2), [parse_field(line) for line in lines])

    def read_body(self, message: Message, may_run_to_end: bool = False) -> None:
        coding, length = message.header("Transfer-Encoding"), message.header("Content-Length")
        if coding is not None and length is not None:
            raise LabError(f"framed twice: {message.head!r}")
        if coding is not None:
            self._read_chunks(message)
        elif length is not None:
            message.body = self.read(int(length))
        elif may_run_to_end:
            message.body = self.read_to_end()

    def read_response(self, to_head: bool = False) -> Message:
        """The next reply, which may be an interim one."""
        reply = self.read_head()
        if not (to_head or reply.status < 200 or reply.status in (204, 304)):
            self.read_body(reply, may_run_to_end=True)
        return reply

    def _read_chunks(self, message: Message) -> None:
        parts = []
        while size := int(self.read_through(b"\r\n"), 16):
            parts.append(self.read(size))
            if self.read(2) != b"\r\n":
                raise LabError("a chunk is longer than it says")
        message.body = b"".join(parts)
        while line := self.read_through(b"\r\n")[:-2]:
            message.trailers.append(parse_field(line.decode("latin-1")))

    def _receive(self) -> None:
        data = self.socket.recv(1 << 18)
        if not data:
            raise EOFError(f"closed after {bytes(self._unread[:200])!r}")
        self._unread += data


def parse_field(line: str) -> tuple[str, str]:
    match = re.fullmatch(r"([-!#$%&'*+.^_`|~0-9A-Za-z]+):([^\r\n\0]*)", line)
    if not match:
        raise LabError(f"not a header line: {line[:200]!r}")
    return match[1], match[2].strip(" \t")


def fetch(host: Host, target: str = "/", headers: Headers = (), body: bytes | None = None,
          method: str | None = None, source: str | None = None, address: str = GATEWAY,
          port: int = 80) -> Message:
    """One request on a connection of its own."""
    with Connection.open(host, address, port, source) as connection:
        return connection.ask(request(target, headers, body, method))
