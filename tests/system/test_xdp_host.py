"""The host goes on using the interface, and even the address, whatever becomes of Rushgate."""

import os
import re
import signal
import socket

import pytest
from operating import SOLD_OUT, assert_serves, buy, frozen, is_answered, kill_and_await_successor
from shop import BUY, noise

from lab.addresses import BACKEND_PORT, CLIENT, CLIENT6, GATEWAY, GATEWAY6, crowd, on_link
from lab.backend import Backend
from lab.gateway import xdp_port
from lab.messages import Connection, fetch, request, response
from lab.process import is_running, wait_until

pytestmark = [pytest.mark.driver("xdp"), pytest.mark.usefixtures("backend")]

SSH_PORT = 22
SHARED, SEPARATE = (GATEWAY, GATEWAY6), ("198.18.0.5", "2001:db8::5")


def give_the_host(lab, addresses):
    """Returns the host's own server, which stands for sshd."""
    lab.gateway.sysctl("net.ipv6.conf.eth0.disable_ipv6", 0)
    lab.gateway.ip(*(f"address add {on_link(address)} dev eth0" for address in addresses),
                   f"route add 198.19.0.0/17 via {CLIENT}")
    return Backend(lab, addresses, lab.gateway, SSH_PORT)


def assert_the_host_is_reached(lab, addresses):
    for address in addresses:
        assert fetch(lab.client, address=address, port=SSH_PORT).status == 200
        lab.client.run("ping", "-c1", "-W10", address)


@pytest.mark.parametrize("mode, syns", [("native", "engine"), ("native", "kernel"),
                                        ("generic", "kernel")])
def test_one_address_serves_the_shop_and_the_host(lab, start_gateway, backend, mode, syns):
    own = give_the_host(lab, SHARED)
    own.reply("/large", response(noise(300_000)))
    earlier = Connection.open(lab.client, GATEWAY, SSH_PORT)
    gateway = start_gateway([BUY], ports=xdp_port(lab, xdp_mode=mode, answer_syns=syns))

    assert_serves(lab, gateway, backend)
    assert earlier.ask(request("/large", body=noise(300_000))).body == noise(300_000)
    assert_the_host_is_reached(lab, SHARED)
    for server in lab.backends[0], lab.backends6[0]:
        assert fetch(lab.gateway, address=server, port=BACKEND_PORT).status == 200
    with pytest.raises(ConnectionRefusedError):
        Connection.open(lab.client, port=81)
    assert gateway.stats()["events"]["passed_to_host"] > 0


def test_udp_on_the_service_s_port_is_the_host_s(lab, start_gateway):
    give_the_host(lab, SHARED)
    start_gateway()
    receiver = lab.gateway.open_socket(kind=socket.SOCK_DGRAM)
    receiver.bind((GATEWAY, 80))
    lab.client.open_socket(kind=socket.SOCK_DGRAM).sendto(b"hello", (GATEWAY, 80))
    assert receiver.recv(100) == b"hello"


@pytest.mark.parametrize("setting, first, last", [(None, 61000, 65535), ("2000-2099", 2000, 2099)])
def test_backend_connections_leave_from_the_reserved_ports(lab, start_gateway, backend, setting,
                                                           first, last):
    ports = []

    def note_port(_, connection):
        ports.append(connection.socket.getpeername()[1])
        connection.send(response(headers={"Connection": "close"}))

    give_the_host(lab, SHARED)
    backend.on("/", note_port)
    start_gateway(dataplane={"source_ports": setting})
    assert {fetch(lab.client).status for _ in range(20)} == {200}
    assert first <= min(ports) < max(ports) <= last


def test_ports_that_the_host_gives_out_must_be_reserved(lab, start_gateway, refusal):
    give_the_host(lab, SHARED)
    lab.gateway.sysctl("net.ipv4.ip_local_port_range", "1024 65535")
    assert "change `listen`" in refusal(service={"listen": f"{GATEWAY}:8080"})
    lab.gateway.run(*re.search("`(sysctl .*?)`", refusal())[1].split())
    start_gateway()
    assert fetch(lab.client).status == 200


@pytest.mark.parametrize("addresses", [SHARED, SEPARATE], ids=["shared", "separate"])
def test_the_blacklist_locks_nobody_out_of_the_host(lab, start_gateway, addresses):
    give_the_host(lab, addresses)
    gateway = start_gateway(blacklist={"entries": [CLIENT, CLIENT6]})
    assert not is_answered(lab, CLIENT, lambda: gateway.stats()["events"]["kernel_drops"])
    assert_the_host_is_reached(lab, addresses)


@pytest.mark.parametrize("mode", ["native", "generic"])
def test_after_sigterm_the_host_has_all_of_its_ports_again(lab, start_gateway, mode):
    give_the_host(lab, SHARED)
    own = Backend(lab, SHARED, lab.gateway, 80)
    gateway = start_gateway(ports=xdp_port(lab, xdp_mode=mode))
    assert fetch(lab.client, "/during").status == 200
    gateway.stop()
    assert "xdp" not in lab.gateway.ip("link show eth0")
    assert fetch(lab.client, "/after").status == 200
    assert own.targets == ["/after"]


@pytest.mark.parametrize("mode", ["native", "generic"])
def test_kill_9_harms_no_host_traffic_and_loses_no_list(lab, start_gateway, mode):
    give_the_host(lab, SHARED)
    session = Connection.open(lab.client, GATEWAY, SSH_PORT)
    gateway = start_gateway([BUY], ports=xdp_port(lab, xdp_mode=mode, answer_syns="kernel"),
                            blacklist={"entries": ["198.19.0.0/24"]},
                            allowlist={"entries": [crowd(1)]})
    gateway.may_crash = True
    gateway.cli("soldout", "1")
    gateway.cli("block", crowd(1000), "--for", "1h")

    dataplane = gateway.status()["dataplane"]["pid"]
    with frozen(gateway.process.pid):
        os.kill(dataplane, signal.SIGKILL)
        wait_until(lambda: not is_running(dataplane), "the dataplane to end")
        assert "xdp" not in lab.gateway.ip("link show eth0")
        assert session.ask(request()).status == 200
        assert_the_host_is_reached(lab, SHARED)
    gateway.wait_until_serving()
    kill_and_await_successor(gateway, "dataplane")

    assert session.ask(request()).status == 200
    assert (buy(lab, "1", crowd(1)), buy(lab, "2", crowd(1))) == (SOLD_OUT, 200)
    for count, source in enumerate([crowd(2), crowd(1000)]):
        assert not is_answered(lab, source,
                               lambda: gateway.stats()["events"]["kernel_drops"] > count)
