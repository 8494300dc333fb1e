"""The Lua scripts of config/, in a real Redis."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from redis import Redis, ResponseError

pytestmark = pytest.mark.driver("dpdk")

CONFIG = Path(__file__).parents[2] / "config"
STOCK, FLAGS, ORDERS, BOUGHT = KEYS = [
    "stock:42", "rushgate:soldout", "rushgate:orders:42", "rushgate:bought:42"]
TOO_FEW, OVER_LIMIT = -1, -2


class Shop:
    def __init__(self, server):
        self.client = Redis(unix_socket_path=str(server.socket), decode_responses=True)
        self.scripts = {
            name: self.client.register_script((CONFIG / f"{name}_stock.lua").read_text())
            for name in ("deduct", "return")}

    def run(self, name, *arguments, keys=KEYS):
        return self.scripts[name](keys=keys, args=[42, *arguments])

    def dump(self):
        return {key: self.client.dump(key) for key in KEYS}


@pytest.fixture
def shop(redis):
    return Shop(redis)


def test_parallel_sales_and_returns_lose_no_unit_and_pass_no_limit(shop):
    shop.client.set(STOCK, 40)

    def buy_and_maybe_return(seed):
        dice = random.Random(seed)
        order = dice.randint(1, 2), f"user{dice.randrange(25)}", 3
        if shop.run("deduct", *order) < 0:
            return None
        if dice.random() < 0.3:
            return order
        assert shop.run("return", *order) > 0
        return None

    held = Counter()
    with ThreadPoolExecutor(8) as buyers:
        for units, user, _ in filter(None, buyers.map(buy_and_maybe_return, range(1500))):
            held[user] += units
    assert (held.total(), max(held.values()), shop.client.get(STOCK)) == (40, 3, "0")
    assert shop.client.hgetall(ORDERS) == {user: str(units) for user, units in held.items()}
    assert shop.client.smembers(BOUGHT) == {user for user in held if held[user] == 3}
    assert shop.client.smembers(FLAGS) == {"42"}


def test_a_return_clears_the_flag_and_the_limit_once(shop):
    assert shop.run("return", keys=[STOCK, FLAGS]) == TOO_FEW
    shop.client.set(STOCK, 3)
    assert [shop.run("deduct", units, "ann", 2) for units in (3, 1, 1, 1)] == [
        OVER_LIMIT, 2, 1, OVER_LIMIT]
    assert [shop.run("deduct", units, "bob", 2) for units in (2, 1)] == [TOO_FEW, 0]
    assert (shop.client.smembers(FLAGS), shop.client.smembers(BOUGHT)) == ({"42"}, {"ann"})
    assert [shop.run("return", 2, "ann", 2) for _ in range(2)] == [2, OVER_LIMIT]
    assert shop.client.exists(FLAGS, BOUGHT) == 0
    assert shop.client.hgetall(ORDERS) == {"bob": "1"}


@pytest.mark.parametrize("script", ["deduct", "return"])
def test_a_mistake_changes_nothing(shop, script):
    def assert_refused(*arguments, keys=KEYS):
        before = shop.dump()
        with pytest.raises(ResponseError):
            shop.run(script, *arguments, keys=keys)
        assert shop.dump() == before

    shop.client.set(STOCK, 2)
    shop.run("deduct", 1, "ann", 2)
    for arguments in [(0, "ann", 2), ("1.5", "ann", 2), ("9" * 30, "ann", 2), (1, "", 2),
                      (1, "ann"), (1, "ann", 0), (1,)]:
        assert_refused(*arguments)
    assert_refused(1, "ann", 2, keys=[STOCK, FLAGS])
    shop.client.set("junk", "oops")
    for position in range(4):
        assert_refused(1, "ann", 2, keys=[*KEYS[:position], "junk", *KEYS[position + 1:]])
