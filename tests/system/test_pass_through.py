"""`mode: tcp`, in front of a shop that keeps its own terminator."""

import struct
from ipaddress import ip_address

import pytest

from lab.addresses import BACKEND_PORT, CLIENT, GATEWAY, GATEWAY6, crowd, crowd6
from lab.messages import Connection, request
from lab.process import wait_until
from lab.servers import Nginx
from lab.tls import Authority, secure
from shop import allowance, noise

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"

one_driver = pytest.mark.driver("xdp")


@pytest.fixture
def accept(lab):
    """Gives the backend's next connection."""
    listener = lab.backend.listen(lab.backends[0], BACKEND_PORT)
    listener.settimeout(30)

    def take():
        accepted = lab.cleanup.enter_context(listener.accept()[0])
        accepted.settimeout(30)
        return Connection(accepted)
    return take


def read_preamble(server):
    """The client's address and port, and the listener's."""
    assert server.read(13) == SIGNATURE + b"\x21"
    family, length = struct.unpack("!BH", server.read(3))
    size = {0x11: 4, 0x21: 16}[family]
    source, target, *ports = struct.unpack(f"!{size}s{size}sHH", server.read(length))
    return str(ip_address(source)), ports[0], str(ip_address(target)), ports[1]


def is_reset(lab, source):
    with pytest.raises(ConnectionResetError):
        Connection.open(lab.client, source=source).read(1)
    return True


def test_the_server_may_speak_first_and_each_side_closes_alone(lab, accept, start_gateway):
    gateway = start_gateway(service={"mode": "tcp"})
    for source, address in (crowd(1), GATEWAY), (crowd6(1), GATEWAY6):
        client, server = Connection.open(lab.client, address, 80, source, 5555), accept()
        assert read_preamble(server) == (source, 5555, address, 80)
        server.send(b"220 ready\r\n")
        assert client.read(11) == b"220 ready\r\n"
        client.send(noise(30_000))
        client.finish()
        assert server.read_to_end() == noise(30_000)
        server.send(b"bye")
        server.close()
        assert client.read_to_end() == b"bye"
    assert gateway.verdicts() == {"admitted": 2}
    wait_until(lambda: not any(gateway.stats()["gauges"].values()), "both legs to be let go")


@one_driver
def test_nginx_ends_tls_and_knows_the_client(lab, start_gateway):
    authority = Authority(lab.directory)
    own = authority.issue()
    nginx = Nginx(lab, server=f"""
        listen 8443 ssl proxy_protocol; ssl_certificate {own.cert}; ssl_certificate_key {own.key};
        location = /who {{ return 200 $proxy_protocol_addr; }}""").start()
    start_gateway(service={"mode": "tcp"}, servers=[f"{lab.backends[0]}:8443"])
    with secure(Connection.open(lab.client, source=crowd(7)), authority.client_context()) as client:
        assert client.ask(request("/who")).body.decode() == crowd(7)
        assert client.ask(request("/file", body=noise(3_000_000), method="PUT")).status == 201
        assert client.ask(request("/file")).body == noise(3_000_000)
    assert (nginx.root / "file").read_bytes() == noise(3_000_000)


@one_driver
def test_refused_addresses_are_reset_and_reach_no_backend(lab, accept, start_gateway):
    gateway = start_gateway(service={"mode": "tcp", "limits": [allowance("ip", 2)]},
                            blacklist={"entries": [crowd(2)], "action": "refuse"})
    for _ in range(2):
        Connection.open(lab.client, source=crowd(1))
        assert read_preamble(accept())[0] == crowd(1)
    assert is_reset(lab, crowd(1)) and is_reset(lab, crowd(2))
    assert gateway.verdicts() == {"admitted": 2, "rate_limited": 1, "blacklisted": 1}
    assert gateway.stats()["events"]["backend_connects"] == 2


@one_driver
def test_a_dead_server_is_passed_over_and_none_means_a_reset(lab, accept, start_gateway):
    dead = f"{lab.backends[1]}:{BACKEND_PORT}"
    gateway = start_gateway(service={"mode": "tcp", "proxy_protocol": False},
                            servers=[dead, f"{lab.backends[0]}:{BACKEND_PORT}"])
    tunnels = []
    for _ in range(2):
        client = Connection.open(lab.client)
        client.send(b"bare")
        tunnels.append((client, accept()))
        assert tunnels[-1][1].read(4) == b"bare"

    gateway.config_path.write_text(gateway.config_path.read_text().replace(
        f"{lab.backends[0]}:", f"{lab.backends[2]}:"))
    gateway.cli("reload")
    assert is_reset(lab, crowd(1))
    for client, server in tunnels:
        server.send(b"still here")
        assert client.read(10) == b"still here"


@one_driver
def test_the_client_that_a_balancer_names_is_judged_and_passed_on(lab, accept, start_gateway):
    start_gateway(service={"mode": "tcp", "trusted_proxies": [CLIENT],
                           "client_from": "proxy_protocol"}, blacklist={"entries": [crowd(2)]})

    def relayed(source):
        client = Connection.open(lab.client)
        family = "TCP6" if ":" in source else "TCP4"
        client.send(f"PROXY {family} {source} {GATEWAY} 1234 80\r\nhello".encode())
        return client

    with pytest.raises(ConnectionResetError):
        relayed(crowd(2)).read(1)
    relayed(crowd6(1))
    server = accept()
    assert read_preamble(server) == (crowd6(1), 0, str(ip_address(f"::ffff:{GATEWAY}")), 80)
    assert server.read(5) == b"hello"
