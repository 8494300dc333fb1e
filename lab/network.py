"""Builds the topology that the package's opening comment draws, and takes it down again."""

import os
import shutil
import signal
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Iterator, Self, Sequence

from lab import addresses
from lab.host import Host, remove_namespace
from lab.process import LabError

NAME_PREFIX = "rushgate-"
ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def interrupt_on_termination() -> None:
    """Makes SIGTERM and SIGHUP unwind the stack as Ctrl-C does, so that labs are cleaned up."""
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.default_int_handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds an interruption back until the end: a second Ctrl-C must not leave half a lab."""
    held: list[int] = []
    handlers = {number: signal.signal(number, lambda caught, _: held.append(caught))
                for number in ENDING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])


def remove_kept_lab(name: str) -> None:
    hosts = [path.name for path in Path("/run/netns").glob(f"{NAME_PREFIX}*")]
    labs = {host.rpartition("-")[0] for host in hosts}
    if name not in labs:
        raise LabError(f"no lab is named {name}; running: {', '.join(sorted(labs)) or 'none'}")
    for host in hosts:
        if host.startswith(f"{name}-"):
            remove_namespace(host)
    shutil.rmtree(Path(tempfile.gettempdir(), name))


class Lab:
    """Use it in a `with`, on the main thread."""

    def __init__(self, router: bool = False, two_ports: bool = False, driver: str = "dpdk",
                 queues: int = 1) -> None:
        self.driver = driver  # of the ports that shop_config describes
        self.queues = queues  # of the gateway's first interface
        self.has_router = router
        self.has_two_ports = two_ports
        self.backends = addresses.INSIDE_BACKENDS if two_ports else addresses.BACKENDS
        self.backends6 = addresses.INSIDE_BACKENDS6 if two_ports else addresses.BACKENDS6
        self.cleanup = ExitStack()
        self.hosts: list[Host] = []
        self._serial = count(1)

    def __enter__(self) -> Self:
        if os.geteuid() != 0:
            raise LabError("network namespaces need root: run this with sudo")
        interrupt_on_termination()
        try:
            self._build()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with uninterrupted():
            self.cleanup.close()

    def keep(self) -> None:
        """Leaves everything running after the `with`, until remove_kept_lab."""
        self.cleanup.pop_all()

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def add_host(self, name: str) -> Host:
        self.hosts.append(Host(f"{self.name}-{name}", self.directory, self.cleanup))
        return self.hosts[-1]

    def plug(self, host: Host, own: Sequence[str] = (), bridge: str = "outside",
             queues: int = 1) -> None:
        """Gives the host its next interface. The switch calls its end `client-eth0` and so on."""
        if bridge not in self._bridges:
            self._bridges.add(bridge)
            self.switch.ip(f"link add {bridge} up type bridge mcast_snooping 0")
        interface = f"eth{len(host.macs)}"
        port = f"{host.name}-{interface}"
        host.macs[interface] = f"02:00:00:00:00:{next(self._serial):02x}"
        width = f"numrxqueues {queues} numtxqueues {queues}"
        self.switch.ip(f"link add {port} up master {bridge} {width} type veth peer name {interface}"
                       f" {width} address {host.macs[interface]} netns {host.namespace}")
        # Otherwise the kernel hands over unfinished checksums and frames of 64 KB.
        for end, name in (host, interface), (self.switch, port):
            end.run("ethtool", "--offload", name, "tx", "off", "tso", "off", "gso", "off")
        host.ip(f"link set {interface} up",
                *(f"address add {addresses.on_link(address)} dev {interface}" for address in own))
        # The kernel may take a second to notice a new carrier, unless it is asked about the link.
        self.switch.ip(f"link show {port}")
        host.ip(f"link show {interface}")

    @contextmanager
    def dropping(self, host: Host, sent: str | None = None,
                 received: str | None = None) -> Iterator[None]:
        """Drops the host's frames that match nftables expressions; "" matches every frame.

        It happens in the switch: a kernel that drops its own packet knows, and tries again at once.
        """
        table = f"drop{next(self._serial)}"
        rules = [f'{side} "{host.name}-eth*" {match} drop;'
                 for side, match in (("iifname", sent), ("oifname", received)) if match is not None]
        self.switch.run("nft", "--file", "-", stdin=f"""table bridge {table} {{
            chain frames {{ type filter hook forward priority 0; {" ".join(rules)} }}
        }}""")
        try:
            yield
        finally:
            self.switch.run("nft", "delete", "table", "bridge", table)

    @contextmanager
    def losing(self, host: Host, percent: float) -> Iterator[None]:
        """Loses that share of the host's TCP segments in each direction."""
        chance = f"meta l4proto tcp numgen random mod 10000 offset 1 <= {round(percent * 100)}"
        with self.dropping(host, sent=chance, received=chance):
            yield

    def _build(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix=NAME_PREFIX))
        self.cleanup.callback(shutil.rmtree, self.directory)
        self.name = self.directory.name
        self._bridges: set[str] = set()
        self.switch = self._add_silent_host("switch")
        self.gateway = self._add_silent_host("gateway")
        self.plug(self.gateway, queues=self.queues)
        self._add_client()
        self.backend = self.add_host("backend")
        self.plug(self.backend, self.backends + self.backends6,
                  "inside" if self.has_two_ports else "outside")
        if self.has_two_ports:
            self.plug(self.gateway, bridge="inside")
        if self.has_router:
            self._add_router()

    def _add_silent_host(self, name: str) -> Host:
        host = self.add_host(name)
        host.sysctl("net.ipv6.conf.default.disable_ipv6", 1)
        # Where bridge netfilter is loaded, it would trim padding and drop malformed packets.
        host.run("sysctl", "--ignore", "net.bridge.bridge-nf-call-iptables=0",
                 "net.bridge.bridge-nf-call-ip6tables=0")
        return host

    def _add_client(self) -> None:
        self.client = self.add_host("client")
        self.plug(self.client, [addresses.CLIENT, addresses.CLIENT6])
        self.client.ip(f"route add local {addresses.CROWD} dev lo",
                       f"route add local {addresses.CROWD6} dev lo")
        self.client.sysctl("net.ipv6.ip_nonlocal_bind", 1)
        # Ask for neighbours from the link's own address, not from that of one of the crowd.
        self.client.sysctl("net.ipv4.conf.all.arp_announce", 2)

    def _add_router(self) -> None:
        self.router = self.add_host("router")
        self.router.sysctl("net.ipv4.ip_forward", 1)
        self.router.sysctl("net.ipv6.conf.all.forwarding", 1)
        self.plug(self.router, [addresses.ROUTER, addresses.ROUTER6])
        self.plug(self.router, [addresses.ROUTER_FAR, addresses.ROUTER_FAR6], "far")
        self.remote = self.add_host("remote")
        self.plug(self.remote, [addresses.REMOTE, addresses.REMOTE6], "far")
        self.remote.ip(f"route add default via {addresses.ROUTER_FAR}",
                       f"route add ::/0 via {addresses.ROUTER_FAR6}")
