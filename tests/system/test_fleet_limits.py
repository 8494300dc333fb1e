"""`scope: fleet` on three gateways and a real Redis. tests/fleet has the finer points."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab.fleet import METRICS, Box
from lab.gateway import program
from lab.messages import fetch
from lab.process import run, wait_until
from lab.servers import Cluster
from operating import await_warning, buy, kill_and_await_successor
from redis_rights import documented_rights
from shop import BUY

pytestmark = pytest.mark.driver("xdp")

MANUAL = (Path(__file__).parents[2] / "docs" / "fleet.md").read_text()
RATE = 90
LIMITED = [{**BUY, "limits": {"per": "item", "rate": f"{RATE}/s", "scope": "fleet"}}]


def await_fleet(boxes, /, **expected):
    wait_until(lambda: all(box.gateway.status()["fleet"].items() >= expected.items()
                           for box in boxes), f"every box to show {expected}")


def start_three(lab, redis, routes):
    boxes = [Box(lab, number, redis) for number in (1, 2, 3)]
    for box in boxes:
        box.start(routes, dataplane={"lcores": [0, 0]})
    return boxes


def offer(lab, boxes, rates, seconds, item=1):
    """Asks each box at its rate. Returns how many each admitted, and the seconds that it took."""
    def ask(box, rate):
        admitted = 0
        for number in range(int(rate * seconds)):
            time.sleep(max(started + number / rate - time.monotonic(), 0))
            status = fetch(lab.client, f"/buy/{item}", address=box.address).status
            assert status in (200, 429)
            admitted += status == 200
        return admitted

    started = time.monotonic()
    with ThreadPoolExecutor() as pool:
        admitted = list(pool.map(ask, boxes, rates))
    return admitted, time.monotonic() - started


def fleet_metrics(box):
    address, port = METRICS.split(":")
    text = fetch(box.host, "/metrics", address=address, port=int(port)).body.decode()
    samples = re.findall(r"(?m)^rushgate_fleet_(\w+) (\d+)", text)
    return {name: int(value) for name, value in samples}


def test_three_boxes_under_uneven_load_admit_the_limit_and_without_redis_a_share(lab, redis, nginx):
    boxes = start_three(lab, redis, LIMITED)
    await_fleet(boxes, boxes=3, leasing=True)

    admitted, seconds = offer(lab, boxes, (400, 60, 15), 5)
    assert sum(admitted) == pytest.approx(RATE * (1 + seconds), rel=0.05)
    assert admitted[0] > 0.6 * sum(admitted) and min(admitted) > 0
    assert sum(admitted) == len(nginx.access_log())
    wait_until(lambda: "boxes 3, leasing" in boxes[0].gateway.cli("status").stdout, "status")
    assert "is shared by 3 boxes" in boxes[0].gateway.cli("explain", "/buy/1").stdout
    wait_until(lambda: fleet_metrics(boxes[0]).items() >= {"boxes": 3, "leasing": 1}.items(),
               "the metrics")

    redis.stop()
    boxes[1].gateway.stop()
    boxes[1].gateway.start()
    for box in boxes:
        await_warning(box.gateway, "this box admits 1/3 of each rule of the fleet")
    admitted, seconds = offer(lab, boxes, (200, 200, 0), 2, item=2)
    assert admitted[:2] == pytest.approx([RATE / 3 * (1 + seconds)] * 2, rel=0.1)
    assert fleet_metrics(boxes[0])["leasing"] == 0 < fleet_metrics(boxes[0])["failed_rounds_total"]

    redis.start()
    await_fleet(boxes, boxes=3, leasing=True)
    boxes[2].gateway.stop()
    await_fleet(boxes[:2], boxes=2)


def test_a_burst_and_a_stock_window_are_given_once_across_reloads_and_restarts(lab, redis, nginx):
    def admit_all(item, total):
        """However slowly the leases come, the last box must get all that the others left."""
        def has_all():
            counts.append(offer(lab, boxes[2:], [400], 0.1, item)[0][0])
            return sum(counts) >= total

        counts = [sum(offer(lab, boxes, (100, 50, 0), 0.2, item)[0])]
        boxes[0].gateway.cli("reload")
        kill_and_await_successor(boxes[1].gateway, "controlplane")
        wait_until(has_all, f"{total} to be admitted")
        assert sum(counts + offer(lab, boxes, (100, 100, 100), 0.5, item)[0]) == total

    redis.call("SET", "stock:2", 50)
    boxes = start_three(lab, redis, [BUY])
    assert "fleet" not in boxes[0].gateway.cli("status").stdout
    assert redis.call("KEYS", "*fleet*") == ""
    for box in boxes:
        box.configure([
            {**BUY, "items": ["1"],
             "limits": {"per": "route", "rate": "1/h", "burst": 100, "scope": "fleet"}},
            {**BUY, "name": "other", "stock": {"factor": 2, "window": "1h", "scope": "fleet"}},
        ], dataplane={"lcores": [0, 0]})
        box.gateway.cli("reload")
    await_fleet(boxes, boxes=3, leasing=True)
    admit_all(1, 100)
    admit_all(2, 100)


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
        node.call("ACL", "SETUSER", "gate", "on", ">word", *documented_rights(),
                  *re.search(r"```\n(\+eval.*)", MANUAL)[1].split())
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


def test_the_example_in_the_manual_is_valid(tmp_path):
    (tmp_path / "gate.yaml").write_text(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    assert run(program(), "check", "-c", tmp_path / "gate.yaml").stderr == ""
