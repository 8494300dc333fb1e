"""What only the XDP driver has: its modes, its queues, and the work that it does in the kernel."""

import os
import re
import time
from pathlib import Path

import pytest
from operating import (assert_serves, awaiting_successor, frozen, is_answered,
                       send_to_a_frozen_dataplane)
from shop import BUY

from lab.addresses import CLIENT, GATEWAY, crowd, crowd6
from lab.gateway import xdp_port
from lab.messages import Connection, fetch, request
from lab.process import wait_until

pytestmark = [pytest.mark.driver("xdp"), pytest.mark.usefixtures("backend")]

CPU = max(os.sched_getaffinity(0))


def port_of(gateway):
    return gateway.status()["dataplane"]["ports"][0]


def event(gateway, name):
    return gateway.stats()["events"][name]


def is_dropped_in_the_kernel(lab, gateway, source):
    """Decided by whichever comes first, the SYN-ACK or the count, and not by a silence."""
    before = event(gateway, "kernel_drops")
    return not is_answered(lab, source, lambda: event(gateway, "kernel_drops") > before)


@pytest.mark.parametrize("setting, mode, flag", [("auto", "native", "xdp"),
                                                 ("native", "native", "xdp"),
                                                 ("generic", "generic", "xdpgeneric")])
def test_status_names_the_mode_that_the_kernel_shows(lab, start_gateway, backend, setting, mode,
                                                     flag):
    gateway = start_gateway([BUY], ports=xdp_port(lab, xdp_mode=setting))
    assert_serves(lab, gateway, backend)
    assert flag in lab.gateway.ip("link show eth0").split()
    assert port_of(gateway)["xdp"] == {"mode": mode, "zero_copy": False, "answer_syns": "engine"}
    assert f"{mode} XDP, copy, the engine answers SYNs" in gateway.cli("status").stdout


def test_an_interface_without_native_xdp_gets_generic(lab, start_gateway, backend, refusal):
    lab.gateway.ip("link add br0 up type bridge mcast_snooping 0", "link set eth0 master br0",
                   "link show br0")
    assert "xdp_mode: generic" in refusal(ports=xdp_port(lab, device="br0", xdp_mode="native"))
    gateway = start_gateway([BUY], ports=xdp_port(lab, device="br0"))
    assert_serves(lab, gateway, backend)
    assert port_of(gateway)["xdp"] == {"mode": "generic", "zero_copy": False,
                                       "answer_syns": "kernel"}
    assert event(gateway, "kernel_syns") > 0


@pytest.mark.lab(queues=4)
@pytest.mark.parametrize("lcores", [1, 3, 6])
def test_every_queue_is_served_by_any_number_of_lcores(lab, start_gateway, backend, lcores):
    gateway = start_gateway([BUY], dataplane={"lcores": [CPU] * lcores})
    assert_serves(lab, gateway, backend)
    assert {fetch(lab.client, source=crowd(n)).status for n in range(100)} == {200}
    counts = re.findall(r"rx_queue_\d+_xdp_redirect: (\d+)",
                        lab.gateway.run("ethtool", "--statistics", "eth0").stdout)
    assert [int(count) > 0 for count in counts] == [True] * port_of(gateway)["queues"] == [True] * 4
    assert gateway.stats()["drops"]["port_missed"] == 0


def test_a_queue_holds_thousands_of_frames_for_an_lcore_that_lost_its_cpu(lab, start_gateway):
    gateway = start_gateway()
    send_to_a_frozen_dataplane(lab, gateway, 8000)
    wait_until(lambda: event(gateway, "frames_received") >= 8000, "the frames")
    assert gateway.stats()["drops"]["port_missed"] == 0


@pytest.mark.lab(queues=4)
def test_queues_that_come_later_are_served_too(lab, start_gateway):
    lab.gateway.run("ethtool", "--set-channels", "eth0", "rx", 2)
    lab.switch.run("ethtool", "--set-channels", "gateway-eth0", "tx", 2)
    gateway = start_gateway()
    assert port_of(gateway)["queues"] == 2
    with awaiting_successor(gateway, "eth0 has gained receive queues"):
        lab.gateway.run("ethtool", "--set-channels", "eth0", "rx", 4)
    assert port_of(gateway)["queues"] == 4


def test_on_a_veth_the_engine_answers_syns(lab, start_gateway, backend):
    gateway = start_gateway([BUY])
    assert_serves(lab, gateway, backend)
    assert event(gateway, "kernel_syns") == 0 < event(gateway, "syns_answered")


@pytest.mark.parametrize("mode", ["native", "generic"])
def test_the_kernel_answers_syns_when_told_to(lab, start_gateway, backend, mode):
    gateway = start_gateway([BUY], ports=xdp_port(lab, xdp_mode=mode, answer_syns="kernel"))
    assert port_of(gateway)["xdp"]["answer_syns"] == "kernel"
    assert_serves(lab, gateway, backend)
    with frozen(gateway.status()["dataplane"]["pid"]):
        connection = Connection.open(lab.client)
    assert connection.ask(request()).status == 200
    assert event(gateway, "kernel_syns") == event(gateway, "syns_answered") >= 5


@pytest.mark.parametrize("address, length", [(crowd, 30), (crowd6, 62)], ids=["ipv4", "ipv6"])
def test_the_kernel_follows_every_change_of_the_lists(lab, start_gateway, redis, address, length):
    def dropped():
        return [n for n in range(7) if is_dropped_in_the_kernel(lab, gateway, address(n))]

    def await_dropped(*numbers):
        wait_until(lambda: dropped() == list(numbers), f"{numbers} to be dropped")

    first = 3 if address is crowd else 4  # of a CIDR of four
    gateway = start_gateway(redis={"url": redis.url}, blacklist={"entries": [address(0)]})
    assert dropped() == [0]
    gateway.cli("block", f"{address(first)}/{length}")
    assert dropped() == [0, *range(first, 7)]
    redis.call("SADD", "rushgate:allowlist", address(0), address(5))
    await_dropped(*range(first, 5), 6)
    gateway.cli("unblock", f"{address(first)}/{length}")
    assert dropped() == []
    redis.call("ZADD", "rushgate:bans", int(time.time()) + 3600, address(1))
    await_dropped(1)
    redis.call("ZADD", "rushgate:bans", int(time.time()) + 2, address(1))
    await_dropped()
    assert gateway.stats()["drops"]["blacklisted"] >= event(gateway, "kernel_drops") > 0


def test_an_entry_that_found_no_room_is_not_dropped(lab, start_gateway):
    gateway = start_gateway(blacklist={"entries": [crowd(n) for n in range(16)]},
                            dataplane={"tables": {"blacklist_addresses": 16}})
    assert gateway.cli("block", crowd(16), check=False).returncode == 1
    assert is_dropped_in_the_kernel(lab, gateway, crowd(15))
    assert not is_dropped_in_the_kernel(lab, gateway, crowd(16))


def test_a_blacklisted_backend_and_proxy_still_work(lab, start_gateway):
    gateway = start_gateway(blacklist={"entries": ["198.18.0.0/24"]},
                            service={"trusted_proxies": [CLIENT]})
    assert fetch(lab.client, headers={"X-Forwarded-For": crowd(1)}).status == 200
    assert event(gateway, "kernel_drops") == 0


def test_under_refuse_the_kernel_drops_nothing(lab, start_gateway):
    gateway = start_gateway(blacklist={"entries": [CLIENT], "action": "refuse"},
                            ports=xdp_port(lab, answer_syns="kernel"))
    assert fetch(lab.client, address=GATEWAY).status == 403
    assert event(gateway, "kernel_drops") == 0


class LcoreThread:
    def __init__(self, gateway):
        tasks = Path(f"/proc/{gateway.status()['dataplane']['pid']}/task")
        self._status, = (task / "status" for task in tasks.iterdir()
                         if (task / "comm").read_text() == "lcore-0\n")

    def field(self, name):
        return re.search(rf"(?m)^{name}:\t(\w+)", self._status.read_text())[1]

    def naps_per_second(self):
        started, before = time.monotonic(), int(self.field("voluntary_ctxt_switches"))
        time.sleep(0.3)
        return (int(self.field("voluntary_ctxt_switches")) - before) / (time.monotonic() - started)


def test_an_idle_lcore_sleeps_until_a_frame_comes(lab, start_gateway):
    lcore = LcoreThread(start_gateway())
    for _ in range(2):
        wait_until(lambda: lcore.naps_per_second() < 20 and lcore.field("State") == "S",
                   "a long sleep")
        assert fetch(lab.client).status == 200


def test_with_idle_spin_it_keeps_polling(lab, start_gateway):
    lcore = LcoreThread(start_gateway(dataplane={"idle": "spin"}))
    assert fetch(lab.client).status == 200
    wait_until(lambda: lcore.naps_per_second() == 0, "no naps")
    assert lcore.field("State") == "R"
