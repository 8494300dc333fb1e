"""`leave` and `join`, and two gateways behind a router that learns its ECMP routes over BGP."""

import json
import signal
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab.addresses import BACKEND_PORT
from lab.fleet import METRICS, SERVICE, SERVICE6, Box, EcmpRouter
from lab.messages import Connection, fetch, request
from lab.process import wait_until
from operating import kill_and_await_successor
from shop import BUY

ROOT = Path(__file__).parents[2]
RECOVERY_S = 3
STOCK = 100_000
SOLD, SOLD_OUT = 201, 410


def get(lab, path):
    address, port = METRICS.split(":")
    return fetch(lab.gateway, path, address=address, port=int(port))


@pytest.mark.driver("xdp")
def test_a_box_that_has_left_serves_on_and_stays_out_until_it_joins(lab, backend, start_gateway):
    def assert_has_left(has_left):
        assert get(lab, "/healthz").status == (503 if has_left else 200)
        assert f"\nrushgate_left {has_left:d}\n".encode() in get(lab, "/metrics").body
        assert ("rushgate join" in gateway.cli("status").stdout) == has_left
        assert fetch(lab.client, "/").status == 200

    gateway = start_gateway(control={"metrics": METRICS})
    assert [gateway.report("leave")["changed"] for _ in range(2)] == [True, False]
    assert_has_left(True)
    gateway.cli("reload")
    kill_and_await_successor(gateway, "controlplane")
    assert_has_left(True)
    gateway.stop()
    gateway.start()
    assert_has_left(True)

    assert [gateway.report("join")["changed"] for _ in range(2)] == [True, False]
    assert_has_left(False)
    kill_and_await_successor(gateway, "controlplane")
    assert_has_left(False)


@pytest.mark.driver("xdp")
def test_leave_says_what_keeps_it_from_working(lab, start_gateway):
    gateway = start_gateway()
    (lab.directory / "state" / "left.state").mkdir()
    unsaved, unheard = gateway.report("leave")["notes"]
    assert "a restart would undo it" in unsaved and "set control.metrics" in unheard


@dataclass
class Attempt:
    started_s: float
    has_ended: bool = False
    status: int | None = None  # None without a reply
    order: int | None = None


class Buyers:
    """Twenty-five new ones a second, none of whom waits for another, for 90 s at most."""

    def __init__(self, lab):
        self.host = lab.remote
        self.attempts = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._arrive)
        self._thread.start()
        lab.cleanup.callback(self.stop)

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def since(self, moment_s):
        return [attempt for attempt in self.attempts if attempt.started_s >= moment_s]

    def _arrive(self):
        buyers = []
        while len(buyers) < 90 * 25 and not self._stopping.wait(0.04):
            address = SERVICE6 if len(buyers) % 2 else SERVICE
            buyers.append(threading.Thread(target=self._buy, args=[address]))
            buyers[-1].start()
        for buyer in buyers:
            buyer.join()

    def _buy(self, address):
        attempt = Attempt(time.monotonic())
        self.attempts.append(attempt)
        with self.host.tcp_socket(address) as opened:
            try:
                opened.settimeout(8)
                opened.connect((address, 80))
                reply = Connection(opened).ask(request("/buy/42", body=b""))
                attempt.status, attempt.order = reply.status, json.loads(reply.body).get("order")
            except (OSError, EOFError):
                pass
        attempt.has_ended = True


class Sale:
    def __init__(self, lab, redis):
        self.redis = redis
        redis.call("SET", "stock:42", STOCK)
        shop = lab.backend.start("env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "lab.demo.shop",
                                 redis.socket)
        self.boxes = [Box(lab, number, redis, is_on_link=True) for number in (1, 2)]
        self.router = EcmpRouter(lab, self.boxes)
        for box in self.boxes:
            box.start([BUY], wait=False)
        for box in self.boxes:
            box.gateway.wait_until_serving()
            box.start_bird()
            box.follow_healthz()
        shop.wait_until(lambda: lab.backend.is_listening(BACKEND_PORT), "the shop")
        self.await_routes(*self.boxes)
        self.buyers = Buyers(lab)

    def await_routes(self, *boxes):
        wait_until(lambda: self.router.next_hops() == self.router.next_hops(SERVICE6) == set(boxes),
                   f"routes to {[box.host.name for box in boxes]} alone")

    @contextmanager
    def losing_the_first_box(self):
        """From when both sell. Each buyer who comes once the route has gone must be served."""
        self.await_routes(*self.boxes)
        for box in self.boxes:
            before = box.gateway.stats()["requests"]["admitted"]
            wait_until(lambda: box.gateway.stats()["requests"]["admitted"] > before, "a sale")
        stopped_s = time.monotonic()
        yield
        self.await_routes(self.boxes[1])
        rerouted_s = time.monotonic()
        assert rerouted_s - stopped_s < RECOVERY_S
        wait_until(lambda: len(self.buyers.since(rerouted_s)) >= 12, "more buyers")
        later = self.buyers.since(rerouted_s)
        wait_until(lambda: all(one.has_ended for one in later), "their replies")
        assert {one.status for one in later} == {SOLD}

    def sell_out(self):
        """Leaves a few units, and then holds the shop's books against what the buyers saw."""
        withdrawn = int(self.redis.call("EVAL", "return redis.call('GETSET', KEYS[1], 10) - 10", 1,
                                        "stock:42"))
        wait_until(lambda: any(one.status == SOLD_OUT for one in self.buyers.attempts), "the end")
        self.buyers.stop()
        orders = [one.order for one in self.buyers.attempts if one.status == SOLD]
        unanswered = [one for one in self.buyers.attempts if one.status is None]
        assert self.redis.call("GET", "stock:42") == "0"
        assert int(self.redis.call("GET", "shop:orders")) == STOCK - withdrawn
        assert len(set(orders)) == len(orders) <= STOCK - withdrawn <= len(orders + unanswered)


@pytest.mark.driver("xdp")
@pytest.mark.lab(router=True)
def test_a_sale_goes_on_when_a_box_leaves_or_stops(lab, redis, long_run):
    sale = Sale(lab, redis)
    box = sale.boxes[0]

    with sale.losing_the_first_box():
        box.gateway.cli("leave")
    box.gateway.cli("join")

    with sale.losing_the_first_box():
        box.follower.stop()
    box.follow_healthz()

    with sale.losing_the_first_box():
        box.gateway.may_crash = True
        box.gateway.process.send_signal(signal.SIGTERM)
    assert box.gateway.process.wait() == 0

    if long_run:
        box.gateway.start()
        with sale.losing_the_first_box():
            box.bird.stop()
        box.start_bird()
        with sale.losing_the_first_box():
            lab.switch.ip(f"link set {box.host.name}-eth0 nomaster")
    sale.sell_out()


@pytest.mark.driver("dpdk")
@pytest.mark.lab(router=True)
def test_a_box_that_dies_with_its_tap_loses_its_route_by_bfd(lab, redis, long_run):
    sale = Sale(lab, redis)
    gateway = sale.boxes[0].gateway
    gateway.may_crash = True

    if long_run:
        with sale.losing_the_first_box():
            gateway.stop()
        gateway.start()
    with sale.losing_the_first_box():
        gateway.process.send_signal(signal.SIGKILL)
    sale.sell_out()
