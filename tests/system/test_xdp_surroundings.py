"""The host's network changes under the XDP driver, or disagrees with the configuration."""

import socket

import pytest
from operating import SALE, SOLD_OUT, await_warning, awaiting_successor, buy

from lab.addresses import BACKEND_PORT, GATEWAY, GATEWAY6, ROUTER, ROUTER6, endpoint, on_link
from lab.backend import Backend
from lab.gateway import xdp_port
from lab.messages import fetch
from lab.process import wait_until

pytestmark = [pytest.mark.driver("xdp"), pytest.mark.usefixtures("backend")]


def add_addresses(lab, interface, *addresses):
    lab.gateway.sysctl(f"net.ipv6.conf.{interface}.disable_ipv6", 0)
    lab.gateway.ip(*(f"address add {on_link(each)} dev {interface}" for each in addresses))


def add_interface(lab, name):
    lab.gateway.ip(f"link add {name} up type veth peer name {name}-peer",
                   f"link set {name}-peer up", f"link show {name}")


def await_warnings(gateway, *texts):
    """Those and no others."""
    def are_shown():
        shown = gateway.status()["warnings"]
        return len(shown) == len(texts) and all(text in "\n".join(shown) for text in texts)

    wait_until(are_shown, f"the warnings {texts}")
    assert [gateway.log.count(text) for text in texts] == [1] * len(texts)


def test_an_address_that_the_host_gains_is_shared_and_stays_so(lab, start_gateway):
    gateway = start_gateway()
    for address in GATEWAY, GATEWAY6:
        with awaiting_successor(gateway, f"the host has gained {address}"):
            add_addresses(lab, "eth0", address)
        Backend(lab, [address], lab.gateway, 22)
        assert [fetch(lab.client, address=address, port=port).status
                for port in (22, 80)] == [200, 200]
    assert fetch(lab.gateway, address=lab.backends[0], port=BACKEND_PORT).status == 200

    dataplane = gateway.status()["dataplane"]["pid"]
    lab.gateway.ip(f"address delete {on_link(GATEWAY)} dev eth0")
    await_warnings(gateway, f"the host no longer has {GATEWAY}")
    assert gateway.status()["dataplane"]["pid"] == dataplane


def test_a_changed_interface_is_attached_again(lab, start_gateway):
    def assert_serves():
        lab.client.ip("neighbour flush all")
        assert (buy(lab, "1"), buy(lab, "2")) == (SOLD_OUT, 200)

    gateway = start_gateway(**SALE)
    gateway.cli("soldout", "1")
    with awaiting_successor(gateway, "eth0 has another MAC"):
        lab.gateway.ip("link set eth0 address 02:00:00:00:01:01")
    assert_serves()
    with awaiting_successor(gateway, "eth0 has a smaller MTU"):
        lab.gateway.ip("link set eth0 mtu 1400")
    with awaiting_successor(gateway, "eth0 was removed or replaced"):
        lab.gateway.ip("link delete eth0")
        wait_until(lambda: "there is no interface eth0" in gateway.log, "a failed start")
        lab.gateway.macs.clear()
        lab.plug(lab.gateway)
    assert_serves()


def test_the_host_s_servers_on_ports_that_are_taken_get_warnings(lab, start_gateway):
    def listen_everywhere(port, ipv6_only):
        server = lab.gateway.open_socket(socket.AF_INET6)
        server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, ipv6_only)
        server.bind(("::", port))
        server.listen()
        return server

    add_addresses(lab, "eth0", GATEWAY, GATEWAY6)
    for address, port in (GATEWAY, 22), ("127.0.0.1", 80), ("127.0.0.1", 61001):
        lab.gateway.listen(address, port)
    servers = [lab.gateway.listen(GATEWAY, 80), lab.gateway.listen("0.0.0.0", 61616)]
    gateway = start_gateway()
    await_warnings(gateway, f"{GATEWAY}:80, where clients", f"{GATEWAY}:61616, where backends")
    for server in servers:
        server.close()
    listen_everywhere(62000, True)
    listen_everywhere(63000, False)
    await_warnings(gateway, f"[{GATEWAY6}]:62000", f"[{GATEWAY6}]:63000", f"{GATEWAY}:63000")


def test_a_server_that_only_the_host_reaches(lab, start_gateway, refusal):
    def servers(*addresses):
        return [endpoint(address, BACKEND_PORT) for address in addresses]

    ports = xdp_port(lab, gateways=[ROUTER, ROUTER6])
    for interface in "docker0", "management":
        add_interface(lab, interface)
    add_addresses(lab, "docker0", "198.19.200.1", "2001:db8:d::1")
    add_addresses(lab, "management", "198.18.0.7")
    lab.gateway.ip(f"route add default via {ROUTER} dev management")
    assert "198.19.200.1 is this host" in refusal(ports=ports, servers=servers("198.19.200.1"))

    gateway = start_gateway(ports=ports, servers=servers(
        lab.backends[0], "198.19.201.2", "198.19.200.2", "2001:db8:d::2"))
    await_warnings(gateway, "198.19.200.2 by docker0", "2001:db8:d::2 by docker0")
    gateway.config_path.write_text(gateway.config_path.read_text().replace("d::2", "d::1"))
    assert "2001:db8:d::1 is this host" in gateway.cli("reload", check=False).stderr
    add_addresses(lab, "docker0", "198.19.200.2")
    await_warning(gateway, "198.19.200.2 is this host")


def test_an_address_on_another_interface_gets_a_warning(lab, start_gateway):
    add_interface(lab, "other")
    add_addresses(lab, "other", GATEWAY, "198.19.200.1")
    add_addresses(lab, "lo", GATEWAY6)
    gateway = start_gateway(service={"listen": [f"{GATEWAY}:80", "198.19.200.1:80"]})
    await_warnings(gateway, f"{GATEWAY} is on other, not eth0", "198.19.200.1 is on other")

    lab.gateway.ip("link add br0 up type bridge", "link set eth0 master br0",
                   f"address add {on_link(GATEWAY)} dev br0",
                   "address add 198.19.200.1/32 dev eth0 label eth0:1")
    await_warnings(gateway)
