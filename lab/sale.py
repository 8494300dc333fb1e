"""A small sale, for tests of an installation: the demo's shop, and more buyers than stock."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from lab.addresses import BACKEND_PORT, GATEWAY, GATEWAY6, crowd, crowd6
from lab.demo import shop
from lab.messages import fetch
from lab.network import Lab
from lab.process import LabError, wait_until
from lab.servers import Redis

STOCK, BUYERS, AT_ONCE = 20, 200, 8
SOLD, TOO_LATE, SOLD_OUT, LIMITED = 201, 409, 410, 429

ROUTES = [{"name": "buy", "path": "/buy/{item}", "methods": ["POST"],
           "limits": {"per": "ip", "rate": "1/h", "burst": 1}}]


class Sale:
    """For a gateway with ROUTES, that reads this Redis."""

    def __init__(self, lab: Lab, redis: Redis) -> None:
        self._lab = lab
        self._redis = redis
        self._items = count(1)
        self._buyers = count()
        process = lab.backend.start(sys.executable, "-m", shop.__name__, redis.socket)
        process.wait_until(lambda: lab.backend.is_listening(BACKEND_PORT), "the shop")

    def buy(self, item: int, buyer: int) -> int:
        """Every other buyer has IPv6."""
        source, address = (crowd6(buyer), GATEWAY6) if buyer % 2 else (crowd(buyer), GATEWAY)
        return fetch(self._lab.client, f"/buy/{item}", body=b"", source=source,
                     address=address).status

    def hold(self) -> None:
        """Sells a new item out, and raises unless every count is right."""
        item = next(self._items)
        self._redis.call("MSET", shop.stock_key(str(item)), STOCK, shop.ORDERS_KEY, 0,
                         shop.REQUESTS_KEY, 0)
        bot = next(self._buyers)
        told = Counter(self.buy(item, bot) for _ in range(3))
        with ThreadPoolExecutor(AT_ONCE) as crowd_of:
            told.update(crowd_of.map(self.buy, [item] * BUYERS, self._buyers))
        orders, requests = (int(self._redis.call("GET", key))
                            for key in (shop.ORDERS_KEY, shop.REQUESTS_KEY))

        seen = told[SOLD], orders, told[LIMITED], requests, told[TOO_LATE] + told[SOLD_OUT]
        if seen != (STOCK, STOCK, 2, STOCK + told[TOO_LATE], BUYERS + 1 - STOCK):
            raise LabError(f"buyers were told {told}; the shop took {orders} orders in "
                           f"{requests} requests")
        wait_until(lambda: self.buy(item, next(self._buyers)) == SOLD_OUT, "the sold-out flag")
