"""Every rule of a sale at once: over TLS, behind a proxy, through the cache and the queue, on four
lcores and a lossy link, while reloads add and remove rules, and until SIGTERM.

Each buyer gets a token with the page, and tries to pay with it until the answer is final.
"""

import json
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest
from signing import FAR, SECRET, shop

from lab import tls
from lab.addresses import BACKEND_PORT, CLIENT, crowd, endpoint
from lab.gateway import Gateway, shop_config
from lab.messages import request, response
from lab.process import wait_until

pytestmark = pytest.mark.driver("xdp")

AT_ONCE = 12
PAGE = b"sale " * 2000


class Sale:
    def __init__(self, lab, backend, redis):
        self.lab, self.backend, self.redis = lab, backend, redis
        authority = tls.Authority(lab.directory)
        self.certificate, self.context = authority.issue(), authority.client_context()
        self.replies = []
        backend.reply("/sale/42", response(PAGE, headers={"Cache-Control": "public"}))
        backend.on("/pay/42", self.take_order)
        redis.call("SET", "stock:42", 1000)
        self.gateway = Gateway(lab, self.config()).start()

    def config(self, page={"cache": "50ms"}, pay={}, pool={}):
        cpus = sorted(os.sched_getaffinity(0))
        step = {"step": "pay", "in": "header:St"}
        routes = [
            {"path": "/sale/{item}", "token": {"issue": step}, **page},
            {"path": "/pay/{item}", "token": {"require": {**step, "once": True}},
             "require": ["user", "form:address"], "lottery": {"admit": "75%"}, **pay},
            {"path": "/poll", "limits": {"per": "user", "rate": "1/h"}}]
        return shop_config(
            self.lab, routes,
            {**tls.https_service(self.certificate), "trusted_proxies": CLIENT,
             "user": {"from": "cookie:uid", "verify": "signed"},
             "ban": {"per": "user", "after": 2, "within": "1h", "for": "1h"}},
            pools=[{"name": "shop", "servers": endpoint(self.lab.backends[0], BACKEND_PORT),
                    **pool}],
            dataplane={"lcores": [cpus[0], cpus[-1]] * 2}, timeouts={"stop": "30s"},
            secret_file=self.lab.write("secret", SECRET),
            redis={"url": self.redis.url, "stock_key": "stock:{item}"})

    def reload(self, **changes):
        Gateway(self.lab, self.config(**changes))
        self.gateway.cli("reload")

    @staticmethod
    def take_order(order, connection):
        time.sleep(0.02)  # so that the pool fills
        connection.send(response(order.body, 201))

    def orders(self):
        return Counter(order.header("X-Rushgate-User") for order in self.backend.requests
                       if order.method == "POST")

    def connect(self, number):
        """Every other buyer comes through the proxy."""
        return tls.connect(self.lab.client, self.context,
                           source=crowd(number) if number % 2 else CLIENT)

    @staticmethod
    def request(number, target, token=None):
        headers = {"Cookie": "uid=" + shop.signed_user(SECRET, f"u{number}", FAR),
                   "X-Forwarded-For": crowd(number)}
        if not token:
            return request(target, headers)
        headers |= {"St": token, "Content-Type": "application/x-www-form-urlencoded"}
        return request(target, headers, b"address=%d&note=" % number + b"x" * 3000)

    def insist(self, connection, data):
        def final_outcome():
            reply = connection.ask(data)
            self.replies.append(reply)
            return reply if reply.status not in (429, 503) else None
        return wait_until(final_outcome, "a final answer")

    def buy(self, number):
        with self.connect(number) as connection:
            page = self.insist(connection, self.request(number, "/sale/42"))
            assert page.body == PAGE
            order = self.request(number, "/pay/42", page.header("St"))
            first, second = (self.insist(connection, order) for _ in range(2))
            assert first.status != 201 or order.endswith(first.body)
            return outcome(first), outcome(second)


def outcome(reply):
    return "bought" if reply.status == 201 else json.loads(reply.body)["error"]


def test_each_winner_buys_once_whatever_is_refused_lost_or_reloaded(lab, backend, redis, long_run):
    sale = Sale(lab, backend, redis)
    changes = cycle([
        {"pay": {"stock": {"factor": 0.002, "window": "100ms"}}, "page": {}},
        {"pool": {"max_in_flight": 1, "queue": 2, "queue_timeout": "1h"}},
        {"pay": {"limits": {"per": "item", "rate": "20/s", "burst": 1}}},
        {"pool": {"max_in_flight": 2, "queue_timeout": "1h", "balance": "hash_user"}, "page": {}},
    ])
    with lab.losing(lab.client, 3), lab.losing(lab.backend, 3), \
            ThreadPoolExecutor(AT_ONCE) as crowd_of_buyers:
        buyers = [crowd_of_buyers.submit(sale.buy, number)
                  for number in range(500 if long_run else 48)]
        while not all(buyer.done() for buyer in buyers):
            sale.reload(**next(changes))
            time.sleep(0.1)
    outcomes = [buyer.result() for buyer in buyers]

    # A token that a refusal had spent would give a first outcome of bad_token.
    assert set(outcomes) == {("bought", "bad_token"), ("unlucky", "unlucky")}
    assert sale.orders() == {f"u{number}": 1 for number, (first, _) in enumerate(outcomes)
                             if first == "bought"}
    for order in backend.requests:
        client = crowd(int(order.header("X-Rushgate-User")[1:]))
        assert order.header("X-Forwarded-For") in (client, f"{client}, {CLIENT}")
        assert order.header("X-Forwarded-Proto") == "https"
    told = Counter(outcome(reply) for reply in sale.replies if reply.status >= 400)
    counted = Counter(sale.gateway.verdicts())
    assert counted.total() == len(sale.replies)
    del told["overloaded"]  # a page that finds the queue full has been counted as admitted
    assert told == {verdict: counted[verdict] for verdict in told}

    # A ban follows the user, and spares the proxy.
    with sale.connect(0) as bot:
        wait_until(lambda: bot.ask(sale.request(0, "/poll")).status == 403, "a ban")
    assert sale.buy(2)[0] == outcomes[2][0]


def test_a_stop_finishes_the_orders_in_flight_and_in_the_queue(lab, backend, redis):
    sale = Sale(lab, backend, redis)
    sale.reload(pay={"lottery": None}, pool={"max_in_flight": 1, "queue": 9, "queue_timeout": "1h"})
    held = []
    backend.on("/pay/42", lambda *order: held.append(order))
    connections = [sale.connect(number) for number in range(6)]
    with lab.losing(lab.client, 3):
        for number, connection in enumerate(connections):
            token = shop.token(SECRET, "pay", f"u{number}", "42", FAR, "n")
            connection.send(sale.request(number, "/pay/42", token))
        wait_until(lambda: held and sale.gateway.stats()["events"]["requests_queued"] == 5,
                   "a queue")
        backend.on("/pay/42", sale.take_order)
        sale.gateway.may_crash = True  # the exit is checked here
        sale.gateway.process.send_signal(signal.SIGTERM)
        sale.take_order(*held[0])
        assert [connection.read_response().status for connection in connections] == [201] * 6
    for connection in connections:
        connection.close()
    assert sale.gateway.process.wait() == 0
    assert sale.orders() == {f"u{number}": 1 for number in range(6)}
