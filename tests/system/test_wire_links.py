"""IPv6, tags, two ports, shared addresses and fragments, with Linux hosts as the neighbours."""

import pytest

from lab.addresses import (BACKEND_PORT, CLIENT, CLIENT6, GATEWAY, GATEWAY6, GATEWAY_INSIDE,
                           GATEWAY_INSIDE6, REMOTE, REMOTE6, ROUTER, ROUTER6, endpoint)
from lab.backend import Backend
from lab.cable import Trunk
from lab.gateway import port_configs
from lab.messages import Connection, fetch, request, response
from lab.process import wait_until
from shop import BUY, noise

FILE = noise(200_000)


def is_answered(host, address, *options, patience_s=10):
    return host.run("ping", "-c1", f"-W{patience_s}", *options, address,
                    check=False).returncode == 0


def is_ignored(host, address, *options):
    return not is_answered(host, address, *options, patience_s=0.1)


def assert_serves(host, address, gateway, backend):
    backend.reply("/file", response(FILE))
    gateway.cli("soldout", 1)
    assert fetch(host, "/buy/1", address=address).status == 410
    assert fetch(host, "/file", body=FILE, address=address).body == FILE
    assert backend.requests[-1].body == FILE


def test_it_answers_ndp_and_ping_for_its_own_address_only(lab, start_gateway):
    start_gateway()
    for size in 0, 57, 1452:
        assert is_answered(lab.client, GATEWAY6, "-s", size)
    assert is_ignored(lab.client, "2001:db8::77")
    assert "lladdr" not in lab.client.ip("neighbour show 2001:db8::77")

    # The kernel confirms a neighbour by unicast, from its link-local address.
    lab.client.ip(f"neighbour change {GATEWAY6} dev eth0 lladdr {lab.gateway.mac} nud probe")
    wait_until(lambda: "REACHABLE" in lab.client.ip(f"neighbour show {GATEWAY6}"), "an answer")


def test_it_defends_its_ipv6_address_against_a_duplicate(lab, start_gateway):
    start_gateway()
    lab.client.sysctl("net.ipv6.conf.eth0.accept_dad", 1)
    lab.client.sysctl("net.ipv6.conf.eth0.router_solicitation_delay", 0)
    lab.client.ip(f"address add {GATEWAY6}/64 dev eth0")
    wait_until(lambda: "dadfailed" in lab.client.ip("address show eth0"), "the kernel to give way")


@pytest.mark.lab(router=True)
def test_an_ipv6_backend_beyond_the_router_assert_serves(lab, start_gateway):
    backend = Backend(lab, [REMOTE6], host=lab.remote)
    gateway = start_gateway([BUY], servers=[endpoint(REMOTE6, BACKEND_PORT)])
    assert is_answered(lab.remote, GATEWAY6)
    for address in GATEWAY, GATEWAY6:
        assert_serves(lab.remote, address, gateway, backend)
    assert [seen.header("X-Forwarded-For") for seen in backend.requests] == [REMOTE, REMOTE6]
    assert {visit.peer for visit in backend.visits} == {GATEWAY6}


def test_a_tagged_port_speaks_and_hears_only_its_vlan(lab, backend, start_gateway):
    trunk = Trunk(lab, lab.gateway, vlan=7)
    lab.gateway.run("ethtool", "--offload", "eth0", "rxvlan", "off")
    gateway = start_gateway([BUY], ports=[{**port_configs(lab)[0], "vlan": 7}],
                            servers=[endpoint(server, BACKEND_PORT)
                                     for server in (lab.backends[0], lab.backends6[0])])
    for address in GATEWAY, GATEWAY6:
        assert is_answered(lab.client, address)
        assert_serves(lab.client, address, gateway, backend)
    assert {visit.peer for visit in backend.visits} == {GATEWAY, GATEWAY6}

    client = Connection.open(lab.client)
    for byte in request("/padded"):
        client.send(bytes([byte]))
    assert client.read_response().status == 200
    assert backend.targets[-1] == "/padded"
    assert trunk.strays == []

    trunk.vlan = 8
    answered = gateway.stats()["events"]["syns_answered"]
    attempt = lab.client.tcp_socket(GATEWAY)
    attempt.settimeout(0.2)
    assert attempt.connect_ex((GATEWAY, 80)) != 0
    assert gateway.stats()["events"]["syns_answered"] == answered


@pytest.mark.lab(two_ports=True)
def test_each_of_two_ports_keeps_to_its_own_link(lab, backend, start_gateway):
    gateway = start_gateway([BUY], servers=[endpoint(server, BACKEND_PORT)
                                            for server in (lab.backends[0], lab.backends6[0])])
    for outside, inside in (GATEWAY, GATEWAY_INSIDE), (GATEWAY6, GATEWAY_INSIDE6):
        assert_serves(lab.client, outside, gateway, backend)
        assert is_answered(lab.backend, inside)
        lab.client.ip(f"route add {inside} dev eth0")
        assert is_ignored(lab.client, inside)
    assert {visit.peer for visit in backend.visits} == {GATEWAY_INSIDE, GATEWAY_INSIDE6}
    assert lab.gateway.macs["eth1"] in lab.backend.ip(f"neighbour show {GATEWAY_INSIDE}")

    lab.client.ip(f"route add {lab.backends[0]} via {GATEWAY}")
    assert is_ignored(lab.client, lab.backends[0])  # it is no router


@pytest.mark.lab(router=True)
def test_replies_from_a_shared_address_bypass_the_balancer(lab, backend, start_gateway):
    """Direct routing: remote -> router -> balancer -> Rushgate -> router -> remote."""
    shared, shared6 = "198.18.5.1", "2001:db8:5::1"
    balancer = lab.client
    gateway = start_gateway([BUY], service={"listen": [endpoint(shared, 80),
                                                       endpoint(shared6, 80)]})
    lab.router.ip(f"route add {shared} via {CLIENT}", f"route add {shared6} via {CLIENT6}")
    balancer.sysctl("net.ipv4.ip_forward", 1)
    balancer.sysctl("net.ipv6.conf.all.forwarding", 1)
    balancer.ip(f"route add {shared} via {GATEWAY}", f"route add {shared6} via {GATEWAY6}",
                f"route add {REMOTE} via {ROUTER}", f"route add {REMOTE6} via {ROUTER6}")

    with lab.dropping(balancer, received="tcp sport 80"):
        for address in shared, shared6:
            assert_serves(lab.remote, address, gateway, backend)


def test_fragments_are_counted_and_dropped(lab, start_gateway):
    gateway = start_gateway()
    for address in GATEWAY, GATEWAY6:
        assert is_answered(lab.client, address)
        assert is_ignored(lab.client, address, "-s", 4000)
    wait_until(lambda: gateway.stats()["drops"]["fragment"] == 6, "three fragments of each ping")
