"""Kinds of port, several lcores on them, and giving them back."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from operating import assert_serves, send_to_a_frozen_dataplane
from shop import BUY

from lab.addresses import GATEWAY, crowd
from lab.backend import Backend
from lab.gateway import Gateway, port_configs, shop_config
from lab.messages import Connection, fetch, request
from lab.network import Lab
from lab.process import is_running, wait_until

CPUS = sorted(os.sched_getaffinity(0))
FOUR_LCORES = {"lcores": [CPUS[0], CPUS[-1]] * 2}


def one_port(lab, device):
    return [{**port_configs(lab)[0], "device": device}]


def has_xdp_program(lab):
    return "xdp" in lab.gateway.ip("link show eth0")


@pytest.mark.parametrize("kind", ["net_af_xdp", "net_af_packet"])
@pytest.mark.driver("dpdk")
def test_a_port_on_an_interface_serves(lab, start_gateway, backend, kind):
    gateway = start_gateway([BUY], ports=port_configs(lab, kind))
    assert_serves(lab, gateway, backend)
    assert gateway.status()["dataplane"]["ports"][0]["driver"] == kind
    assert gateway.status()["warnings"] == []


@pytest.mark.driver("dpdk")
def test_a_tap_port_serves_with_checksum_offload(lab, start_gateway, backend):
    gateway = start_gateway([BUY], ports=one_port(lab, "net_tap0,iface=tap0"))
    # The kernel's end of a tap starts with the port's own MAC, which a bridge would keep to itself.
    lab.gateway.ip(f"link set tap0 netns {lab.switch.namespace}")
    lab.switch.ip("link set tap0 address 02:00:00:00:ff:01 master outside up")
    assert_serves(lab, gateway, backend)
    assert gateway.status()["dataplane"]["ports"][0]["checksum_offload"]


@pytest.mark.lab(two_ports=True)
@pytest.mark.driver("dpdk")
def test_two_ports_of_different_drivers_serve_on_several_lcores(lab, start_gateway, backend):
    ports = [port_configs(lab, "net_af_xdp")[0], port_configs(lab, "net_af_packet")[1]]
    assert_serves(lab, start_gateway([BUY], ports=ports, dataplane=FOUR_LCORES), backend)


@pytest.mark.driver("dpdk")
def test_every_queue_is_read_when_there_are_more_than_lcores(lab, start_gateway, backend):
    gateway = start_gateway(ports=one_port(lab, "net_af_packet0,iface=eth0,qpairs=3"))
    assert {fetch(lab.client, source=crowd(n)).status for n in range(30)} == {200}
    assert gateway.status()["dataplane"]["ports"][0]["queues"] == 3


@pytest.mark.driver("dpdk")
def test_a_port_with_rss_gets_a_queue_for_each_lcore(lab, start_gateway):
    """The null device is the only virtual one that offers RSS. Its frames are empty."""
    gateway = start_gateway(ports=one_port(lab, "net_null0"), dataplane={"lcores": CPUS[-1:] * 3})
    port = gateway.status()["dataplane"]["ports"][0]
    assert (port["rss"], port["queues"]) == (True, 3)


@pytest.mark.driver("dpdk")
def test_frames_longer_than_a_buffer_are_counted_and_dropped(lab, start_gateway):
    gateway = start_gateway(ports=one_port(lab, "net_null0,size=1800"))
    wait_until(lambda: gateway.stats()["drops"]["too_long"], "a long frame")
    assert [name for name, count in gateway.stats()["drops"].items() if count] == ["too_long"]


def test_frames_that_the_port_loses_are_counted(lab, start_gateway):
    gateway = start_gateway()
    send_to_a_frozen_dataplane(lab, gateway, 20_000)
    wait_until(lambda: gateway.stats()["drops"]["port_missed"], "a lost frame")


def test_two_gateways_run_on_one_machine(lab, start_gateway, backend):
    start_gateway()
    with Lab() as other:
        Backend(other)
        Gateway(other, shop_config(other)).start()
        assert fetch(other.client).status == 200
    assert fetch(lab.client).status == 200


def test_sigterm_leaves_no_xdp_program_and_no_files(lab, start_gateway):
    gateway = start_gateway()
    dataplane = gateway.status()["dataplane"]["pid"]
    assert has_xdp_program(lab)
    gateway.stop()
    assert not has_xdp_program(lab)
    assert not list(Path("/run/dpdk").glob(f"*-{dataplane}"))
    assert "EAL" not in gateway.log


def test_a_new_gateway_starts_where_one_was_killed(lab, start_gateway, backend):
    killed = start_gateway()
    killed.may_crash = True
    dataplane = killed.status()["dataplane"]["pid"]
    killed.process.send_signal(signal.SIGSTOP)  # or it would start another itself
    os.kill(dataplane, signal.SIGKILL)
    os.killpg(killed.process.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(dataplane), "the dataplane to die")
    killed.stop()
    assert has_xdp_program(lab) == (lab.driver == "dpdk")

    successor = start_gateway()
    assert fetch(lab.client).status == 200
    successor.stop()
    assert not has_xdp_program(lab)


def test_unfinished_checksums_name_the_setting_once(lab, start_gateway, backend):
    gateway = start_gateway()
    for host, interface in (lab.client, "eth0"), (lab.switch, "gateway-eth0"):
        host.run("ethtool", "--offload", interface, "tx", "on")
    for _ in range(3):
        attempt = lab.client.tcp_socket(GATEWAY)
        attempt.setblocking(False)
        attempt.connect_ex((GATEWAY, 80))
        [warning] = wait_until(lambda: gateway.status()["warnings"], "a warning")
    assert "ethtool -K PEER tx off tso off gso off" in warning
    assert gateway.log.count("unfinished checksums") == 1

    lab.switch.run("ethtool", "--offload", "gateway-eth0", "tx", "off")
    assert fetch(lab.client).status == 200


@pytest.mark.driver("dpdk")
def test_af_packet_serves_on_a_link_with_mtu_9000(lab, start_gateway, backend):
    for host in lab.client, lab.gateway, lab.backend:
        host.ip("link set eth0 mtu 9000")
        lab.switch.ip(f"link set {host.name}-eth0 mtu 9000")
    gateway = start_gateway([BUY], ports=port_configs(lab, "net_af_packet"))
    assert_serves(lab, gateway, backend)


def test_four_lcores_without_rss_do_not_race(lab, start_gateway, backend, monkeypatch):
    assert_no_race(lab, start_gateway, backend, monkeypatch, port_configs(lab))


@pytest.mark.driver("dpdk")
def test_four_lcores_on_two_queues_do_not_race(lab, start_gateway, backend, monkeypatch):
    assert_no_race(lab, start_gateway, backend, monkeypatch,
                   one_port(lab, "net_af_packet0,iface=eth0,qpairs=2"))


def assert_no_race(lab, start_gateway, backend, monkeypatch, ports):
    monkeypatch.setenv("RUSHGATE_PREFIX", os.environ["RUSHGATE_TSAN_PREFIX"])
    limited = {"name": "few", "path": "/few",
               "limits": [{"per": "route", "rate": "1/h", "burst": 5}]}
    gateway = start_gateway([BUY, limited], ports=ports, dataplane=FOUR_LCORES)
    assert "libtsan" in Path(f"/proc/{gateway.status()['dataplane']['pid']}/maps").read_text()
    assert_serves(lab, gateway, backend)

    def shop(number):
        with Connection.open(lab.client, source=crowd(number)) as connection:
            if number % 2:
                assert connection.ask(request("/buy/2")).status == 200
            if number % 10 == 0:
                gateway.cli("block", crowd(1000 + number))
                gateway.cli("soldout", 100 + number)
                gateway.stats()
            return connection.ask(request("/few")).status

    with ThreadPoolExecutor(8) as crowd_of_threads:
        statuses = list(crowd_of_threads.map(shop, range(100)))
    assert (statuses.count(200), statuses.count(429)) == (5, 95)
    assert gateway.stats()["events"]["frames_handed_over"] > 0

    # A new control plane sends every list as a snapshot, under the lcores' feet.
    gateway.may_crash = True
    control_plane = gateway.status()["controlplane"]["pid"]
    os.kill(control_plane, signal.SIGKILL)

    def served_under_a_new_control_plane():
        assert fetch(lab.client, "/buy/2").status == 200
        return not is_running(control_plane) and gateway.cli("status", check=False).returncode == 0
    wait_until(served_under_a_new_control_plane, "a new control plane")
    gateway.stop()
    assert "ThreadSanitizer" not in gateway.log
    assert gateway.process.exit_code == 0
