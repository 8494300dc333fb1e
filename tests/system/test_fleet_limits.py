"""`scope: fleet` on three gateways and a real Redis. tests/fleet has the finer points."""

import re
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.fleet import METRICS, Box, start_watched_redis
from lab.messages import fetch
from lab.process import run, wait_until
from lab.servers import Cluster
from operating import await_warning, buy, kill_and_await_successor
from redis_rights import documented_rights
from shop import BUY

pytestmark = pytest.mark.driver("xdp")

RATE = 90
LIMITED = [{**BUY, "limits": {"per": "item", "rate": f"{RATE}/s", "scope": "fleet"}}]


def await_fleet(boxes, /, **expected):
    wait_until(lambda: all(box.gateway.status()["fleet"].items() >= expected.items()
                           for box in boxes), f"every box to show {expected}")


def start_boxes(lab, count, redis, routes):
    boxes = [Box(lab, number + 1, redis, is_on_link=True) for number in range(count)]
    for box in boxes:
        box.start(routes, wait=False, dataplane={"lcores": [0, 0]})
    for box in boxes:
        box.gateway.wait_until_serving()
    return boxes


def offer(lab, boxes, rates, seconds, item):
    """Asks each box at its rate, or as fast as it answers. Returns how many each admitted."""
    def ask(box, rate):
        statuses = []
        while len(statuses) < rate * seconds and time.monotonic() < started + seconds:
            time.sleep(max(started + len(statuses) / rate - time.monotonic(), 0))
            statuses.append(fetch(lab.client, f"/buy/{item}", address=box.address).status)
        assert set(statuses) <= {200, 429}
        return statuses.count(200)

    started = time.monotonic()
    with ThreadPoolExecutor() as pool:
        return list(pool.map(ask, boxes, rates))


def assert_admits(rate, lab, boxes, rates, item):
    """Within 5%, a second's burst included. Where the machine stalls, the run gets longer."""
    def has_caught_up():
        counts.extend(offer(lab, boxes, rates, 1, item))
        allowed = rate * (1 + time.monotonic() - started)
        assert sum(counts) <= 1.05 * allowed
        return sum(counts) >= 0.95 * allowed

    started = time.monotonic()
    counts = offer(lab, boxes, rates, 1, item)
    wait_until(has_caught_up, f"95% of {rate}/s")
    return sum(counts)


def fleet_metrics(box):
    address, port = METRICS.split(":")
    text = fetch(box.host, "/metrics", address=address, port=int(port)).body.decode()
    samples = re.findall(r"(?m)^rushgate_fleet_(\w+) (\d+)", text)
    return {name: int(value) for name, value in samples}


def test_three_boxes_under_uneven_load_admit_the_limit_and_without_redis_a_share(lab, redis, nginx):
    boxes = start_boxes(lab, 3, redis, LIMITED)
    await_fleet(boxes, boxes=3, leasing=True)

    # Even shares would admit three quarters of it.
    admitted = assert_admits(RATE, lab, boxes, (250, 50, 10), item=1)
    wait_until(lambda: len(nginx.access_log()) == admitted, "the backend's log")
    wait_until(lambda: "boxes 3, leasing" in boxes[0].gateway.cli("status").stdout, "status")
    wait_until(lambda: fleet_metrics(boxes[0]).items() >= {"boxes": 3, "leasing": 1}.items(),
               "the metrics")

    redis.stop()
    boxes[1].gateway.stop()
    boxes[1].gateway.start()
    for box in boxes:
        await_warning(box.gateway, "this box admits 1/3 of each rule of the fleet")
    assert_admits(RATE * 2 / 3, lab, boxes, (120, 120, 0), item=2)
    assert fleet_metrics(boxes[0])["leasing"] == 0 < fleet_metrics(boxes[0])["failed_rounds_total"]

    redis.start()
    await_fleet(boxes, boxes=3, leasing=True)


def test_a_burst_and_a_window_are_given_once_across_a_reload_a_restart_and_a_failover(lab, nginx):
    def sell(item, rates):
        for box, count in zip(boxes, offer(lab, boxes, rates, 0.3, item)):
            admitted[box, item] += count
        return admitted[boxes[1], item]

    master, replica, sentinel = start_watched_redis(lab)
    master.call("SET", "stock:2", 50)
    boxes = start_boxes(lab, 2, sentinel, [BUY])
    assert "fleet" not in boxes[0].gateway.cli("status").stdout
    assert master.call("KEYS", "*fleet*") == ""
    for box in boxes:
        box.configure([
            {**BUY, "items": ["1"],
             "limits": {"per": "route", "rate": "1/h", "burst": 100, "scope": "fleet"}},
            {**BUY, "name": "other", "stock": {"factor": 2, "window": "1h", "scope": "fleet"}},
        ], dataplane={"lcores": [0, 0]})
        box.gateway.cli("reload")
    await_fleet(boxes, boxes=2, leasing=True)

    admitted = Counter()
    for item in 1, 2:
        sell(item, (40, 100))
    boxes[0].gateway.cli("reload")
    kill_and_await_successor(boxes[1].gateway, "controlplane")
    master.process.send_signal(signal.SIGKILL)
    wait_until(lambda: run("redis-cli", "-s", sentinel.socket, "SENTINEL", "FAILOVER",
                           "shop").stdout.strip() == "OK", "a failover to start")
    wait_until(lambda: all(box.gateway.status()["redis"]["masters"][0]["port"] == replica.port
                           for box in boxes), "the new master")
    await_fleet(boxes, boxes=2, leasing=True)
    for item in 1, 2:
        wait_until(lambda: sell(item, (0, 300)) > 50, "more than an even share")
        sell(item, (300, 300))
        assert sum(admitted[box, item] for box in boxes) <= 100


def test_a_box_keeps_to_the_stated_size_until_redis_has_counted(lab, redis):
    def is_shared_by(boxes):
        return f"is shared by {boxes}," in box.gateway.cli("explain", "/buy/1").stdout

    redis.call("CLIENT", "PAUSE", 60_000, "WRITE")  # no round ends, and no other begins
    box = Box(lab, 1, redis)
    box.start(LIMITED, redis={"fleet_size": 3})
    assert is_shared_by("3 boxes")
    kill_and_await_successor(box.gateway, "dataplane")
    assert is_shared_by("3 boxes")
    redis.call("CLIENT", "UNPAUSE")
    wait_until(lambda: is_shared_by("1 box"), "the count")


def test_a_redis_that_refuses_scripts_is_named_in_status(lab, redis):
    redis.call("ACL", "SETUSER", "default", "-eval")
    box = Box(lab, 1, redis)
    box.start(LIMITED)
    await_warning(box.gateway, "of each rule of the fleet: NOPERM")
    redis.call("ACL", "SETUSER", "default", "+eval")
    await_fleet([box], leasing=True)


def test_leases_follow_their_slot_through_a_cluster_with_the_manual_s_rights(lab, nginx,
                                                                             start_gateway):
    def has_lease(item):
        buy(lab, item)
        return "on lease from Redis" in gateway.cli("explain", f"/buy/{item}").stdout

    cluster = Cluster(lab).start()
    for node in cluster.nodes:
        node.call("ACL", "SETUSER", "gate", "on", ">word", *documented_rights())
    gateway = start_gateway([{**BUY, "limits": {"per": "item", "rate": "1/s", "scope": "fleet"}}],
                            redis={"url": f"redis://gate:word@127.0.0.1:{cluster.nodes[0].port}"})
    wait_until(lambda: has_lease(1), "a lease")

    slot, source = cluster.slot_of("{fleet}"), cluster.first_owner_of("{fleet}")
    target = next(node for node in cluster.masters if node != source)
    cluster.begin_move(slot, source, target)
    while keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, 100).split():
        cluster.move_keys(source, target, *keys)
    cluster.end_move(slot, source, target)
    wait_until(lambda: has_lease(2), "a lease from the new master")
    assert "rushgate:{fleet}:boxes" in target.call("KEYS", "*")
