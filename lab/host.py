"""One network namespace: commands, processes and sockets inside it."""

import ctypes
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator

from lab.addresses import is_ipv6
from lab.process import PATIENCE_S, Argument, Process, run, wait_until

CLONE_NEWNET = 0x40000000
ETH_P_ALL = 3
IP_FREEBIND = 15

libc = ctypes.CDLL(None, use_errno=True)


def join_namespace(descriptor: int) -> None:
    if libc.setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


def remove_namespace(namespace: str) -> None:
    """A namespace outlives its name while any process is in it, so those go first."""
    def is_emptied() -> bool:
        listing = run("ip", "netns", "pids", namespace, check=False).stdout
        pids = set(map(int, listing.split())) - {os.getpid()}
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    wait_until(is_emptied, f"the processes in {namespace} to end")
    run("ip", "netns", "delete", namespace, check=False)


class Host:
    def __init__(self, namespace: str, directory: Path, cleanup: ExitStack) -> None:
        self.namespace = namespace
        self.name = namespace.rpartition("-")[2]
        self.macs: dict[str, str] = {}  # by interface
        self._directory = directory
        self._cleanup = cleanup
        self._started = 0
        cleanup.callback(remove_namespace, namespace)
        run("ip", "netns", "add", namespace)
        self.sysctl("net.ipv6.conf.default.accept_dad", 0)
        self.sysctl("net.ipv6.conf.default.router_solicitations", 0)
        self.ip("link set lo up")

    @property
    def mac(self) -> str:
        return self.macs["eth0"]

    def command(self, *command: Argument) -> list[Argument]:
        return ["ip", "netns", "exec", self.namespace, *command]

    def run(self, *command: Argument, check: bool = True, stdin: str = "",
            timeout_s: float = 120) -> subprocess.CompletedProcess[str]:
        return run(*self.command(*command), check=check, stdin=stdin, timeout_s=timeout_s)

    def start(self, *command: Argument) -> Process:
        """Starts a background process, which ends with the lab at the latest."""
        self._started += 1
        log_name = f"{self.name}-{self._started}-{Path(str(command[0])).name}.log"
        process = Process(self.command(*command), self._directory / log_name)
        self._cleanup.callback(process.stop)
        return process

    def ip(self, *lines: str) -> str:
        return run("ip", "-netns", self.namespace, "-batch", "-", stdin="\n".join(lines)).stdout

    def sysctl(self, name: str, value: str | int) -> None:
        """For net.* settings, which belong to the namespace."""
        with self.entered():
            Path("/proc/sys", name.replace(".", "/")).write_text(str(value))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread in for a while. A socket made here stays here afterwards."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace}") as here:
            try:
                join_namespace(here.fileno())
                yield
            finally:
                join_namespace(home.fileno())

    def open_socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM,
                    protocol: int = 0) -> socket.socket:
        with self.entered():
            opened = self._cleanup.enter_context(socket.socket(family, kind, protocol))
        opened.settimeout(PATIENCE_S)
        return opened

    def tcp_socket(self, address: str, source: str | None = None,
                   source_port: int = 0) -> socket.socket:
        """Bound and ready to connect to the address, for callers with options to set first."""
        opened = self.open_socket(socket.AF_INET6 if is_ipv6(address) else socket.AF_INET)
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        opened.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)
        if source or source_port:
            opened.bind((source or "", source_port))
        return opened

    def listen(self, address: str, port: int) -> socket.socket:
        listener = self.tcp_socket(address, address, port)
        listener.listen(4096)
        listener.settimeout(None)
        return listener

    def raw_socket(self, interface: str = "eth0") -> socket.socket:
        """Sends and receives whole Ethernet frames."""
        opened = self.open_socket(socket.AF_PACKET, socket.SOCK_RAW)
        with self.entered():
            opened.bind((interface, ETH_P_ALL))
        return opened

    def tcp_states(self, peer: str) -> list[str]:
        """Of this host's sockets to one address, as `ss` names them."""
        listing = self.run("ss", "--no-header", "--tcp", "--all", "--numeric", "dst", f"[{peer}]")
        return [line.split()[0] for line in listing.stdout.splitlines()]

    def is_listening(self, port: int) -> bool:
        return bool(self.run("ss", "--no-header", "--tcp", "--listening", f"sport = {port}").stdout)
