"""The host's share of a DPDK port, and what follows a change to a link."""

import json
import socket
import struct
import time
from ipaddress import ip_address

import pytest

from lab.addresses import CLIENT, CLIENT6, GATEWAY, GATEWAY6, REMOTE, ROUTER, ROUTER6, crowd
from lab.cable import Trunk
from lab.capture import Capture
from lab.frames import ETHER_VLAN, ethernet, ip_packet, pseudo_header, with_checksum
from lab.gateway import Gateway, port_configs, program, shop_config
from lab.messages import fetch
from lab.process import run, wait_until
from operating import SALE, assert_serves, kill_and_await_successor
from shop import noise

HOST, HOST6 = "198.18.0.3", "2001:db8::3"
SERVICE, SERVICE6 = "198.18.9.1", "2001:db8:9::1"
on_dpdk = pytest.mark.driver("dpdk")


def with_tap(lab, tap, **keys):
    lab.gateway.sysctl("net.ipv6.conf.default.disable_ipv6", 0)
    lab.gateway.sysctl("net.ipv6.conf.eth0.disable_ipv6", 1)
    # A real DPDK port is no interface of the host's. This one is, and must keep out of it.
    lab.gateway.ip("link set eth0 arp off")
    return [{**port_configs(lab)[0], "tap": tap, **keys}]


def assert_converse(server, address, client, port=2222):
    """In both directions, and in full-sized segments."""
    data = noise(50_000)
    with server.listen(address, port) as listener, client.tcp_socket(address) as near:
        near.connect((address, port))
        with listener.accept()[0] as far:
            far.settimeout(near.gettimeout())
            for sender, receiver in (near, far), (far, near):
                sender.sendall(data)
                assert receiver.makefile("rb").read(len(data)) == data


def start_bird(lab, host, own, peers, announced=()):
    """One session for each of the two families, both between direct neighbours."""
    numbers = {GATEWAY: 65001, ROUTER: 65002}
    sections = [f"router id {own[0]}; log stderr all; protocol device {{}}"]
    for family, near, far in zip(("ipv4", "ipv6"), own, peers):
        routes = "".join(f"route {address}/{ip_address(address).max_prefixlen} unreachable;"
                         for address in announced if f"ipv{ip_address(address).version}" == family)
        sections.append(f"""
            protocol static {{ {family}; {routes} }}
            protocol kernel {{ {family} {{ export where source = RTS_BGP; }}; }}
            protocol bgp {{
                local {near} as {numbers[own[0]]}; neighbor {far} as {numbers[peers[0]]};
                connect delay time 1; connect retry time 1; error wait time 1, 1; keepalive time 1;
                {family} {{ import all; export where source = RTS_STATIC; }};
            }}""")
    host.start("bird", "-f", "-c", lab.write(f"{host.name}.conf", "\n".join(sections)),
               "-s", lab.directory / f"{host.name}.ctl")


@on_dpdk
@pytest.mark.lab(router=True)
def test_bird_announces_the_service_over_the_port(lab, backend, start_gateway):
    def routes():
        return "".join(lab.router.run("ip", family, "route", "show", "proto", "bird").stdout
                       for family in ("-4", "-6"))

    def tell_bird(verb):
        run("birdc", "-s", lab.directory / "gateway.ctl", verb, '"static*"')

    def await_routes():
        wait_until(lambda: f"{SERVICE} via {GATEWAY} " in routes() and
                   f"{SERVICE6} via " in routes(), "both routes")

    gateway = start_gateway(ports=with_tap(lab, "rushgate0"), dataplane={"lcores": [0, 0]},
                            service={"listen": [f"{SERVICE}:80", f"[{SERVICE6}]:80"]})
    start_bird(lab, lab.router, (ROUTER, ROUTER6), (GATEWAY, GATEWAY6))
    start_bird(lab, lab.gateway, (GATEWAY, GATEWAY6), (ROUTER, ROUTER6), (SERVICE, SERVICE6))
    await_routes()
    for address in SERVICE, SERVICE6:
        assert fetch(lab.remote, "/", address=address).status == 200

    kill_and_await_successor(gateway, "dataplane")
    tell_bird("disable")
    wait_until(lambda: not routes(), "the withdrawal")
    tell_bird("enable")
    await_routes()


@on_dpdk
def test_the_host_shares_the_port_s_addresses_but_not_its_service(lab, backend, start_gateway):
    gateway = start_gateway(**SALE, ports=with_tap(lab, "rushgate0"), dataplane={"lcores": [0, 0]})
    for own, other in (GATEWAY, CLIENT), (GATEWAY6, CLIENT6):
        assert_converse(lab.gateway, own, lab.client)
        assert_converse(lab.client, other, lab.gateway)
        lab.gateway.run("ping", "-c1", "-W10", other)

    passed = gateway.stats()["events"]["passed_to_host"]
    assert gateway.stats()["events"]["sent_by_host"] > 100
    assert_serves(lab, gateway, backend)
    assert gateway.stats()["events"]["passed_to_host"] - passed < 20, "only neighbours' chatter"


@on_dpdk
def test_a_host_with_addresses_of_its_own_is_out_of_reach_at_the_port_s(lab, start_gateway):
    start_gateway(ports=with_tap(lab, {"name": "bgp0", "addresses": [f"{HOST}/24", f"{HOST6}/64"]},
                                 mtu=1400))
    [tap] = json.loads(lab.gateway.run("ip", "-json", "link", "show", "bgp0").stdout)
    assert (tap["address"], tap["mtu"]) == (lab.gateway.mac, 1400)
    for address in HOST, HOST6:
        assert_converse(lab.gateway, address, lab.client)
    with lab.gateway.listen("0.0.0.0", 2222), pytest.raises(ConnectionRefusedError):
        lab.client.tcp_socket(GATEWAY).connect((GATEWAY, 2222))


@on_dpdk
def test_the_host_sees_the_port_s_vlan_without_a_tag_and_no_other(lab, start_gateway):
    trunk = Trunk(lab, lab.gateway, 7)
    gateway = start_gateway(ports=with_tap(lab, "rushgate0", vlan=7))
    assert_converse(lab.gateway, GATEWAY, lab.client)
    assert not [frame for frame in trunk.strays if frame[12:14] != ETHER_VLAN.to_bytes(2, "big")]

    trunk.vlan = 8
    dropped = gateway.stats()["drops"]["not_ours"]
    lab.client.raw_socket().send(datagram(lab, CLIENT))
    wait_until(lambda: gateway.stats()["drops"]["not_ours"] > dropped, "the drop")


@on_dpdk
def test_the_tap_takes_over_nothing_of_the_host_s_own_network(lab, start_gateway):
    own = "198.18.0.77"
    lab.gateway.sysctl("net.ipv4.ip_forward", 1)
    lab.gateway.ip("link add inner up type veth peer name far", "link set far up",
                   f"address add {own}/24 dev inner metric 1024")
    start_gateway(ports=with_tap(lab, "rushgate0"))
    assert "dev inner" in lab.gateway.ip(f"route get {CLIENT}")
    assert lab.gateway.run("cat", "/proc/sys/net/ipv4/conf/rushgate0/forwarding").stdout == "0\n"

    ends, lifetime_s = ("fe80::99", "ff02::1"), 1800
    advertisement = with_checksum(struct.pack("!BBHBBHII", 134, 0, 0, 64, 0, lifetime_s, 0, 0), 2,
                                  pseudo_header(*ends, socket.IPPROTO_ICMPV6, 16))
    lab.client.raw_socket().send(ethernet(lab.client.mac, "33:33:00:00:00:01",
                                          ip_packet(*ends, socket.IPPROTO_ICMPV6, advertisement)))
    lab.client.open_socket(kind=socket.SOCK_DGRAM).sendto(b"asks for a MAC", (own, 9))
    assert_converse(lab.gateway, GATEWAY6, lab.client)  # so the host has dealt with both
    assert lab.gateway.run("ip", "-6", "route", "show", "default").stdout == ""
    assert lab.gateway.mac not in lab.client.ip(f"neighbour show {own}")


def datagram(lab, source, payload=b""):
    udp = struct.pack("!HHHH", 999, 999, 8 + len(payload), 0) + payload
    return ethernet(lab.client.mac, lab.gateway.mac,
                    ip_packet(source, GATEWAY, socket.IPPROTO_UDP, udp))


@on_dpdk
@pytest.mark.lab(router=True)
def test_a_flood_is_limited_and_takes_nothing_from_the_router(lab, start_gateway):
    def counted():
        stats = gateway.stats()
        return stats["events"]["passed_to_host"], stats["drops"]["tap_limit"]

    gateway = start_gateway(ports=with_tap(lab, {"name": "rushgate0", "frames_per_second": 20}),
                            dataplane={"lcores": [0, 0]})
    lab.gateway.ip(f"route add default via {ROUTER}")
    server = lab.gateway.open_socket(kind=socket.SOCK_DGRAM)
    server.bind((GATEWAY, 999))
    wire, started = lab.client.raw_socket(), time.monotonic()
    for round_number in range(5):
        for number in range(100):
            wire.send(datagram(lab, REMOTE if number % 2 else crowd(number)))
            wire.send(datagram(lab, CLIENT))
        wire.send(datagram(lab, ROUTER, b"keepalive"))
        while server.recv(100) != b"keepalive":
            pass
    wait_until(lambda: sum(counted()) >= 1005, "every frame to be counted")

    passed, dropped = counted()
    assert 2 * 20 <= passed <= 3 * 20 * (1 + time.monotonic() - started)
    assert dropped > 0


def test_a_start_and_a_link_s_return_are_announced(lab, start_gateway):
    def await_link(is_up, word):
        wait_until(lambda: f"is {word}" in gateway.log, "the log")
        assert gateway.status()["dataplane"]["ports"][0]["link_up"] == is_up
        if lab.driver == "dpdk":
            wait_until(lambda: ("LOWER_UP" in lab.gateway.ip("link show rushgate0")) == is_up,
                       "the tap's carrier")

    def knows_the_gateway():
        return all(lab.gateway.mac in lab.client.ip(f"neighbour show {address}")
                   for address in (GATEWAY, GATEWAY6))

    def mislead_the_client():
        lab.client.ip(*(f"neighbour replace {address} dev eth0 lladdr 02:00:00:00:99:99 nud stale"
                        for address in (GATEWAY, GATEWAY6)))

    mislead_the_client()
    gateway = start_gateway(ports=with_tap(lab, "rushgate0") if lab.driver == "dpdk"
                            else port_configs(lab))
    wait_until(knows_the_gateway, "the client to hear of the start")
    lab.switch.ip("link set gateway-eth0 down")
    await_link(False, "down")
    mislead_the_client()
    with Capture(lab, lab.client, "arp or icmp6") as capture:
        lab.switch.ip("link set gateway-eth0 up")
        await_link(True, "up")
        wait_until(knows_the_gateway, "the client to hear of both addresses")
    heard = "\n".join(capture.lines("arp or icmp6"))
    assert f"who-has {GATEWAY} tell {GATEWAY}," in heard
    assert f"{GATEWAY6} > ff02::1: ICMP6, neighbor advertisement, tgt is {GATEWAY6}" in heard


@on_dpdk
def test_a_tap_that_cannot_be_is_refused_with_the_remedy(lab, refusal):
    def complaint(tap, **keys):
        gateway = Gateway(lab, shop_config(lab, ports=with_tap(lab, tap, **keys)))
        return run(program(), "check", "-c", gateway.config_path, check=False).stderr

    assert "a name that no interface has" in refusal(ports=with_tap(lab, "eth0"))
    for name in True, "", "a/b", "tap%d", "-x", "sixteen-letters-":
        assert "no name for a new interface" in complaint(name)
    assert "its subnet's length" in complaint({"name": "t", "addresses": HOST})
    assert "from 1 to 100000" in complaint({"name": "t", "frames_per_second": 0})
    assert "leaves the host its frames" in complaint("t", driver="xdp", device="eth0")
