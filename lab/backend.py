"""A backend in this process that records what reaches it and answers as it is told."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Callable, Sequence

from lab.addresses import BACKEND_PORT
from lab.host import Host
from lab.messages import Connection, Message, response
from lab.network import Lab
from lab.process import LabError

# Runs on the connection's own thread. Unless it closes the connection, the next request is read.
Script = Callable[[Message, Connection], None]


@dataclass
class Visit:
    """One accepted connection."""

    connection: Connection
    server: str
    peer: str
    requests: list[Message]
    is_open: bool = True


def answer_ok(request: Message, connection: Connection) -> None:
    connection.send(response()[:-2] if request.method == "HEAD" else response())


class Backend:
    """Answers 200 "ok" where no script says otherwise. Malformed HTTP is an error at the end."""

    def __init__(self, lab: Lab, addresses: Sequence[str] = (), host: Host | None = None,
                 port: int = BACKEND_PORT) -> None:
        self.requests: list[Message] = []  # each from the moment its head is read
        self.visits: list[Visit] = []
        self._scripts: dict[str, tuple[Script, bool]] = {}
        self._errors: list[Exception] = []
        self._listeners = [(host or lab.backend).listen(address, port)
                           for address in addresses or lab.backends + lab.backends6]
        lab.cleanup.callback(self.stop)
        for listener in self._listeners:
            threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    @property
    def targets(self) -> list[str]:
        return [request.target for request in self.requests]

    def on(self, path: str, script: Script, read_body: bool = True) -> None:
        self._scripts[path] = script, read_body

    def reply(self, path: str, data: bytes, close: bool = False) -> None:
        def send(request: Message, connection: Connection) -> None:
            connection.send(data)
            if close:
                connection.close()
        self.on(path, send)

    def stop(self) -> None:
        """Closes the port and every connection. Shutting a socket down wakes its thread."""
        for opened in self._listeners + [visit.connection.socket for visit in self.visits]:
            with suppress(OSError):
                opened.shutdown(socket.SHUT_RDWR)
        if self._errors:
            raise LabError("the backend could not serve a request") from self._errors.pop()

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                accepted, peer = listener.accept()
                visit = Visit(Connection(accepted), accepted.getsockname()[0], peer[0], [])
                self.visits.append(visit)
                threading.Thread(target=self._serve, args=[visit], daemon=True).start()

    def _serve(self, visit: Visit) -> None:
        try:
            with suppress(EOFError, OSError), visit.connection:
                while True:
                    self._serve_request(visit)
        except Exception as error:
            self._errors.append(error)
        visit.is_open = False

    def _serve_request(self, visit: Visit) -> None:
        request = visit.connection.read_head()
        visit.requests.append(request)
        self.requests.append(request)
        script, read_body = self._scripts.get(request.target.partition("?")[0], (answer_ok, True))
        if read_body:
            visit.connection.read_body(request)
        script(request, visit.connection)
