"""What people would use instead, each doing Rushgate's job with the same tables.

All listen on the gateway's address, close on blacklisted clients, and pass on what they admit:

    /buy?sku=ITEM    410 if sold out; 429 beyond 10 a second an address, or the item's one token
    /bag?sku=ITEM    the same checks, with limits that are never reached
    anything else    only the blacklist
"""

import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator

from bench.placement import on_cpu
from bench.section import Plan
from bench.tables import Tables, write_tables
from lab import addresses
from lab.network import Lab
from lab.process import Argument
from lab.tls import Certificate

OPEN_FILES = 16384

KERNEL_SETTINGS = {
    "net.core.somaxconn": 65535,
    "net.ipv4.tcp_max_syn_backlog": 65535,
    "net.ipv4.tcp_syncookies": 1,
}


def prepare_nginx(directory: Path, tables: Tables, name: str) -> list[Argument]:
    for source, target in (tables.blacklist, "blacklist.map"), (tables.sold_out, "sold-out.map"):
        (directory / target).write_text(source.read_text().replace("\n", " 1;\n"))
    return ["nginx", "-e", "stderr", "-p", f"{directory}/", "-c", name]


def prepare_haproxy(directory: Path, _: Tables, name: str) -> list[Argument]:
    return ["haproxy", "-db", "-f", directory / name]


def prepare_https(directory: Path, certificate: Certificate | None) -> list[Argument]:
    """Returns what goes before the command."""
    # With multi_accept, nginx would answer every waiting ClientHello before any buyer.
    (directory / "accepting.conf").write_text(f"multi_accept {'off' if certificate else 'on'};")
    if not certificate:
        (directory / "https.conf").write_text("")
        return []
    shutil.copy(directory / "nginx-https.conf", directory / "https.conf")
    (directory / "shop.pem").write_text(certificate.cert.read_text() + certificate.key.read_text())
    return ["env", f"OPENSSL_CONF={directory}/openssl.cnf",
            f"SHOP_CERTIFICATE={directory}/shop.pem"]


@contextmanager
def kernel_at_the_gateway(lab: Lab) -> Iterator[None]:
    """Gives the kernel the gateway's address, and GRO as any NIC's driver would."""
    host = lab.gateway
    for name, value in KERNEL_SETTINGS.items():
        host.sysctl(name, value)
    host.run("ethtool", "--offload", "eth0", "gro", "on")
    host.ip(f"address add {addresses.on_link(addresses.GATEWAY)} dev eth0",
            f"route add {addresses.CROWD} via {addresses.CLIENT}",
            f"route add default via {addresses.ROUTER}")
    try:
        yield
    finally:
        host.ip("address flush dev eth0")
        host.run("ethtool", "--offload", "eth0", "gro", "off")


@dataclass(frozen=True)
class Peer:
    name: str
    configuration: str
    prepare: Callable[[Path, Tables, str], list[Argument]]  # returns the command
    speaks_https: bool = True

    @contextmanager
    def serving(self, lab: Lab, plan: Plan,
                certificate: Certificate | None = None) -> Iterator[None]:
        """One worker, on the server's core."""
        directory = lab.directory / "peers"
        tables = write_tables(lab, plan)
        shutil.copytree(Path(__file__).parent, directory, dirs_exist_ok=True)
        shutil.copy(tables.blacklist, directory / "blacklist.txt")
        shutil.copy(tables.sold_out, directory / "sold-out.txt")
        command = [*prepare_https(directory, certificate),
                   *self.prepare(directory, tables, self.configuration)]
        with kernel_at_the_gateway(lab), ExitStack() as cleanup:
            process = lab.gateway.start("prlimit", f"--nofile={OPEN_FILES}",
                                        *on_cpu(plan.server_cpu), *command)
            cleanup.callback(process.stop)
            process.wait_until(lambda: lab.gateway.is_listening(80), self.name)
            yield


PEERS = (Peer("nginx", "nginx.conf", prepare_nginx),
         Peer("nginx with Lua", "nginx-lua.conf", prepare_nginx, speaks_https=False),
         Peer("HAProxy", "haproxy.cfg", prepare_haproxy))
