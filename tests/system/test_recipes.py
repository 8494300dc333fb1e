"""The three examples at work, with the lab's addresses and clock, as docs/recipes.md tells it."""

import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import yaml

from lab.messages import fetch
from lab.process import run, wait_until
from operating import await_sync
from shop import FORM, JSON, as_user
from signing import FAR, ROOT, jwt, shop

EXAMPLES = ROOT / "config"
SECRET = (EXAMPLES / "example.secret").read_bytes().strip()

pytestmark = pytest.mark.driver("xdp")


@pytest.fixture
def start_example(backend, redis, start_gateway):
    """Every route that has `open` gets the window."""
    def start(name, window):
        example = yaml.safe_load((EXAMPLES / name).read_text())
        [service] = example["services"]
        routes = [route | {"pool": "shop"} | ({"open": window} if "open" in route else {})
                  for route in service["routes"]]
        rules = {key: service[key] for key in service.keys() & {"user", "limits", "ban"}}
        gateway = start_gateway(routes, service=rules, responses=example["responses"],
                                redis=example["redis"] | {"url": redis.url},
                                secret_file=EXAMPLES / example["secret_file"])
        await_sync(gateway)
    return start


def verdict_of(reply):
    return "admitted" if reply.status == 200 else json.loads(reply.body)["error"]


def test_a_flash_sale_sells_out_and_opens_again_for_an_unpaid_order(lab, redis, start_example):
    slot = datetime.now(ZoneInfo("Asia/Shanghai")) - timedelta(minutes=30)
    stock = f"stock:42:{slot:%Y%m%d%H%M}"
    redis.call("MSET", stock, 2, f"stock:42:{slot - timedelta(days=1):%Y%m%d%H%M}", 0)
    start_example("flash-sale.yaml", {"zone": "Asia/Shanghai",
                                      "times": f"{slot:%H:%M}-{slot + timedelta(hours=1):%H:%M}"})

    def buy(user, sku=42, quantity=1):
        headers = JSON | as_user(shop.signed_user(SECRET, user, FAR)) | {"Host": "shop.example"}
        body = json.dumps({"sku": sku, "quantity": quantity}).encode()
        return verdict_of(fetch(lab.client, "/buy", headers, body))

    def script(name, user):
        return run("redis-cli", "-s", redis.socket, "--eval", EXAMPLES / f"{name}_stock.lua", stock,
                   "rushgate:orders:42", "rushgate:bought:42", ",", 42, 1, user, 1).stdout.strip()

    assert [buy("ann", quantity=3), buy("ann", sku=43), buy("ann")] == [
        "invalid", "sold_out", "admitted"]
    assert script("deduct", "ann") == "1"
    wait_until(lambda: buy("ann") == "limit_reached", "the purchase")
    assert script("deduct", "bob") == "0"
    wait_until(lambda: buy("eve", sku="042") == "sold_out", "the last unit to go")
    assert script("return", "bob") == "1"
    wait_until(lambda: buy("bob") == "admitted", "the unit to return")


def test_a_lottery_s_winner_alone_can_pay_and_once(lab, start_example):
    start_example("lottery.yaml", {"from": "2020-01-01T00:00Z"})

    def post(target, user, headers={}):
        bearer = {"Authorization": "Bearer " + jwt({"sub": str(user)}, SECRET)}
        return fetch(lab.client, target, bearer | headers, b"")

    draws = enumerate(post("/draw/42", user) for user in range(400))
    loser = next(user for user, reply in draws if reply.status == 403)
    winner, token = next((user, {"St": reply.header("St")}) for user, reply in draws
                         if reply.status == 200)
    assert {verdict_of(post("/draw/" + "0" * zeros + "42", loser)) for zeros in range(200)} == {
        "unlucky"}
    assert [verdict_of(post("/pay/42", user, token)) for user in (loser, winner, winner)] == [
        "bad_token", "admitted", "bad_token"]


def test_a_drop_is_for_those_who_reserved(lab, backend, redis, start_example):
    redis.call("RPUSH", "stock:shoe", "pair 1")
    start_example("reserved-drop.yaml", {"from": "2020-01-01T00:00Z"})

    def post(step, user):
        cookie = {"Cookie": "session=" + jwt({"sub": user}, SECRET)}
        return verdict_of(fetch(lab.client, f"/drop/shoe/{step}", FORM | cookie, b"size=9"))

    assert fetch(lab.client, "/drop/shoe/buy", body=b"").header("Location").startswith("/login?")
    assert [post("buy", "ann"), post("reserve", "ann")] == ["not_reserved", "admitted"]
    redis.call("SADD", "rushgate:reserved:shoe", backend.requests[0].header("X-Rushgate-User"))
    wait_until(lambda: post("buy", "ann") == "admitted", "the reservation")
    assert post("buy", "bob") == "not_reserved"
    redis.call("LPOP", "stock:shoe")
    wait_until(lambda: post("buy", "ann") == "sold_out", "the list to empty")
    assert post("reserve", "bob") == "admitted"
