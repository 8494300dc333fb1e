"""`rushgate reload` and SIGHUP, with real processes. tests/unit/engine has the fine points."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml
from operating import ADMITTED, BLOCKED, SOLD_OUT, buy, kill_and_await_successor
from shop import BUY, allowance, noise

from lab.addresses import BACKEND_PORT, CLIENT, GATEWAY, crowd, endpoint
from lab.gateway import SMALL_TABLES, shop_config
from lab.messages import Connection, fetch, request, response
from lab.process import wait_until

MOST_REQUESTS_PER_BUYER = 5000
TWO_LCORES = {"lcores": [min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))]}
REFUSING = {"action": "refuse"}


def save(gateway, routes=(), **changes):
    gateway.config_path.write_text(yaml.safe_dump(shop_config(gateway.lab, routes, **changes)))


def scarce(burst):
    return {"name": "scarce", "path": "/scarce", "limits": [allowance("route", burst)]}


def admitted_of(lab, count):
    return [fetch(lab.client, "/scarce").status for _ in range(count)].count(200)


def refused_reload(gateway):
    done = gateway.cli("reload", check=False)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and line.partition("error: ")[2] in gateway.log
    return line


@contextmanager
def steady_buyers(lab):
    """Two on kept connections, and one that is refused at the door. Yields their statuses."""
    statuses, stop = [], threading.Event()

    def repeat(ask):
        for _ in range(MOST_REQUESTS_PER_BUYER):
            statuses.append(ask().status)
            if stop.wait(0.001):
                return

    def keep_buying():
        with Connection.open(lab.client, GATEWAY, 80) as connection:
            repeat(lambda: connection.ask(request("/buy/1", body=b"order")))

    with ThreadPoolExecutor() as pool:
        buyers = [pool.submit(keep_buying), pool.submit(keep_buying),
                  pool.submit(repeat, lambda: fetch(lab.client, "/buy/gone"))]
        try:
            yield statuses
        finally:
            stop.set()
        for buyer in buyers:
            buyer.result()


def test_reloads_under_load_lose_no_request_token_or_count(lab, start_gateway, backend):
    whole, may_finish = response(noise(400_000)), threading.Event()

    def stall_halfway(_, connection):
        connection.send(whole[:200_000])
        may_finish.wait(60)
        connection.send(whole[200_000:])

    backend.on("/download", stall_halfway)
    lab.cleanup.callback(may_finish.set)
    port_81 = {"listen": [endpoint(GATEWAY, 80), endpoint(GATEWAY, 81)]}
    gateway = start_gateway([BUY, scarce(5)], dataplane=TWO_LCORES, service=port_81)
    gateway.cli("soldout", "gone")
    assert admitted_of(lab, 3) == 3
    download = Connection.open(lab.client, GATEWAY, 81)
    download.send(request("/download"))
    wait_until(lambda: "/download" in backend.targets, "the download to begin")

    with steady_buyers(lab) as statuses:
        for number in range(10):
            seen, server = len(statuses), lab.backends[1 - number % 2]
            wait_until(lambda: len(statuses) > seen + 10, "more requests")
            extra = [{"name": f"extra{n}", "path": f"/extra/{n}"} for n in range(number % 3)]
            save(gateway, [*extra, scarce(5), BUY], dataplane=TWO_LCORES,
                 servers=[endpoint(server, BACKEND_PORT)],
                 service={"listen": [endpoint(GATEWAY, 80), endpoint(GATEWAY, 100 + number)]},
                 responses={"sold_out": {"body": f"wording {number}"}})
            gateway.cli("reload")
            assert fetch(lab.client, "/buy/gone", port=100 + number).body == b"wording %d" % number
            assert fetch(lab.client, f"/probe/{number}").status == 200
            assert [visit.server for visit in backend.visits for asked in visit.requests
                    if asked.target == f"/probe/{number}"] == [server]

    may_finish.set()
    assert download.read_response().body == noise(400_000)
    with pytest.raises(ConnectionRefusedError):
        fetch(lab.client, port=81)
    assert set(statuses) == {200, 410}
    counted = gateway.stats()["services"]["shop"]["routes"]["buy"]
    assert counted["admitted"] == statuses.count(200) == backend.targets.count("/buy/1")
    assert counted["sold_out"] == statuses.count(410) + 10

    assert admitted_of(lab, 1) == 1
    save(gateway, [scarce(1)], dataplane=TWO_LCORES)
    before = gateway.verdicts()
    gateway.cli("reload")
    assert gateway.verdicts() == before
    assert admitted_of(lab, 4) == 1


@pytest.mark.driver("dpdk")
def test_only_a_good_configuration_comes_into_force_and_it_outlives_processes(
        lab, start_gateway, backend):
    listed = lab.write("list.txt", "192.0.2.1\n")
    blacklist = {**REFUSING, "files": [str(listed)]}
    gateway = start_gateway([BUY], blacklist=blacklist)

    listed.write_text(f"{CLIENT}\n192.0.2.2\ngarbled\n")
    report = gateway.report("reload")
    assert (report["added"], report["removed"]) == (2, 1) and buy(lab) == BLOCKED
    assert "list.txt:3" in report["notes"][0] and report["notes"][0] in gateway.status()["warnings"]

    listed.write_text("<!DOCTYPE html>\n<html><body>502 Bad Gateway</body></html>\n")
    assert "list.txt" in refused_reload(gateway)
    listed.unlink()
    os.mkfifo(listed)
    assert "list.txt is a pipe" in refused_reload(gateway)
    save(gateway, [{**BUY, "limits": [{"per": "ip", "rate": "fast"}]}])
    assert "rushgate.yaml:" in refused_reload(gateway)
    save(gateway, dataplane={"tables": {**SMALL_TABLES, "buckets": 999}},
         redis={"url": "unix:///nowhere"})
    assert "dataplane.tables.buckets, redis.url needs a restart" in refused_reload(gateway)
    assert buy(lab) == BLOCKED

    save(gateway, blacklist={**REFUSING, "entries": [CLIENT]},
         responses={"blacklisted": {"status": 451}})
    gateway.process.send_signal(signal.SIGHUP)
    wait_until(lambda: gateway.log.count("reloaded /") == 2, "the second reload")
    gateway.config_path.write_text("not: [a configuration")
    refused_reload(gateway)
    for part in "dataplane", "controlplane", "dataplane":
        kill_and_await_successor(gateway, part)
        assert buy(lab) == 451
        assert [row["address"] for row in gateway.report("blocked")["blocked"]] == [CLIENT]

    save(gateway)
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(gateway.report, ["reload"] * 4))
    assert max(report["removed"] for report in reports) == 1 and buy(lab) == 200


def test_lists_that_do_not_fit_together_are_swapped_with_no_gap_and_no_lost_change(
        lab, start_gateway, backend):
    def write_list(group, last_line):
        lines = (f"2001:db8:f::{group}:{n >> 16}:{n & 0xffff:x}\n" for n in range(100_000))
        return lab.write("list.txt", "".join(lines) + last_line)

    gateway = start_gateway([BUY], dataplane={"tables": {"blacklist_addresses": 110_000}},
                            blacklist={**REFUSING, "files": [write_list(1, "198.19.1.1")]})
    gateway.cli("soldout", "gone")
    gateway.cli("block", crowd(0))
    write_list(2, "198.19.1.0/31")
    turn = 0
    with ThreadPoolExecutor() as pool:
        reloading = pool.submit(gateway.report, "reload")
        while not reloading.done():
            assert buy(lab, source="198.19.1.1") == BLOCKED
            gateway.cli("unblock", crowd(turn))
            turn += 1
            gateway.cli("block", crowd(turn))
    assert reloading.result()["notes"] == []
    assert gateway.status()["lists"]["blacklist"] == {"entries": 100_002, "rejected": 0}
    assert (buy(lab, source="198.19.1.0"), buy(lab, source=crowd(turn))) == (BLOCKED, BLOCKED)
    assert (buy(lab, source=crowd(turn - 1)), buy(lab, "gone")) == (ADMITTED, SOLD_OUT)
