"""How soon what is written to Redis is in force, and what a long list costs meanwhile."""

import math
import os
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Callable, Iterator, Sequence

from redis import Redis as Client

from bench import shop
from bench.flood import running_on
from bench.generator import Generator, Score, on_veth
from bench.section import Contender, Plan, Row, at_most
from bench.servers import ROUTES, bench_config, veth_port
from bench.tables import printed
from lab.gateway import Gateway
from lab.messages import Connection
from lab.network import Lab
from lab.process import LabError, wait_until
from lab.servers import Redis

BLACKLIST, SOLD_OUT = "rushgate:blacklist", "rushgate:soldout"
STOCK, RESERVED = "stock:1", "rushgate:reserved:1"
DROP = {"name": "drop", "path": "/drop", "item": "query:sku", "require": "reservation"}
SHORT_SET_MEMBERS = 10_000
FULL_COUNT, FULL_BITS = 1_000_000, 20
TRIAL_PAUSE_S = 0.003
ASK_PAUSE_S = 0.0002  # or the asking would take the CPU from what it waits for
LOOK_S = 0.1
PATIENCE_S = 60
FLOOD_PER_SECOND = 5000
IDLE, LOADING, SWAPPING = "nothing else changes", "a list loads", "a list is swapped"
RESERVING = "reservations load"

# The addresses are scattered over 240.0.0.0/4, where the generator has no client.
FILL = """for number = ARGV[1] + 1, ARGV[1] + ARGV[2] do
    local n = number * 2654435761 % 2^28
    redis.call('SADD', KEYS[1], string.format('%d.%d.%d.%d', 240 + n / 2^24, n / 2^16 % 256,
                                              n / 256 % 256, n % 256))
end"""
FILL_USERS = "for number = 1, ARGV[1] do redis.call('SADD', KEYS[1], 'user' .. number) end"

Trial = Callable[[Connection], float]  # makes a change and undoes it; returns the wait in ms


def await_status(connection: Connection, target: str, status: int) -> None:
    request, started = shop.request(target), time.monotonic()
    while connection.ask(request).status != status:
        if time.monotonic() - started > PATIENCE_S:
            raise LabError(f"{target} was never answered with {status}")
        time.sleep(ASK_PAUSE_S)


def time_change(connection: Connection, target: str, before: int, after: int,
                change: Callable[[], object]) -> float:
    await_status(connection, target, before)
    started = time.perf_counter()
    change()
    await_status(connection, target, after)
    return 1000 * (time.perf_counter() - started)


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


@dataclass
class Stage:
    plan: Plan
    lab: Lab
    redis: "Client[bytes]"
    gateway: Gateway
    sizes: dict[str, int]  # of the lists, each of which waits in Redis under its name
    installed: str | None = None

    def entries(self, name: str) -> int:
        return int(self.gateway.status()["lists"][name]["entries"])

    def install(self, name: str | None) -> Callable[[], bool]:
        """Makes a list the blacklist. Returns a test of whether it alone is in force."""
        renames = self.redis.pipeline()
        if self.installed:
            renames.rename(BLACKLIST, self.installed)
        if name:
            renames.rename(name, BLACKLIST)
        renames.execute()
        self.installed = name
        return lambda: self.entries("blacklist") == (self.sizes[name] if name else 0)

    def time_flag(self, connection: Connection) -> float:
        item = f"flag{time.monotonic_ns()}"
        waited_ms = time_change(connection, f"/bag?sku={item}", 200, 410,
                                lambda: self.redis.sadd(SOLD_OUT, item))
        self.redis.srem(SOLD_OUT, item)
        return waited_ms

    def time_last_unit(self, connection: Connection) -> float:
        waited_ms = time_change(connection, "/bag?sku=1", 200, 410, lambda: self.redis.decr(STOCK))
        self.redis.incr(STOCK)
        return waited_ms

    def time_reservation(self, connection: Connection) -> float:
        user = f"late{time.monotonic_ns()}"
        waited_ms = time_change(connection, f"/drop?sku=1&uid={user}", 403, 200,
                                lambda: self.redis.sadd(RESERVED, user))
        self.redis.srem(RESERVED, user)
        return waited_ms

    def repeat(self, trial: Trial, is_over: Callable[[], bool]) -> list[float]:
        waits: list[float] = []
        started = looked = time.monotonic()
        with Connection.open(self.lab.client) as connection:
            await_status(connection, "/bag?sku=any", 200)  # a refusal at the door would close it
            while time.monotonic() - started < PATIENCE_S:
                waits.append(trial(connection))
                time.sleep(TRIAL_PAUSE_S)
                if time.monotonic() - looked > LOOK_S:
                    if is_over():
                        return waits
                    looked = time.monotonic()
        raise LabError("the list never came into force")

    def repeat_at_rest(self, trial: Trial) -> list[float]:
        end = time.monotonic() + self.plan.seconds
        return self.repeat(trial, lambda: time.monotonic() > end)

    @contextmanager
    def reserving(self, name: str) -> Iterator[Callable[[], bool]]:
        """Makes a set the item's reservations. Gives a test of whether it is in force."""
        self.redis.pipeline().rename(name, RESERVED).execute()
        yield lambda: self.entries("reserved") == self.sizes[name]
        self.redis.pipeline().rename(RESERVED, name).execute()
        wait_until(lambda: self.entries("reserved") == 0, "the reservations to end")

    def take_longest_stall_ms(self) -> float:
        commands = self.redis.slowlog_get(-1)
        self.redis.slowlog_reset()
        return float(max(each["duration"] for each in commands
                         if not each["command"].startswith(b"SLOWLOG")) / 1000)

    def flood_a_swap(self, generator: Generator, name: str, seconds: float) -> Score:
        end = time.monotonic() + seconds
        generator.start("flood", seconds, math.ceil(seconds * FLOOD_PER_SECOND), FLOOD_PER_SECOND)
        is_in_force = self.install(name)
        while not (has_ended := is_in_force()) and time.monotonic() < end:
            time.sleep(LOOK_S)
        score = generator.finish()
        if not has_ended:
            raise LabError("the flood ended before the swap did")
        return score


def set_stage(lab: Lab, plan: Plan) -> Stage:
    count = FULL_COUNT >> (FULL_BITS - plan.address_bits)
    # One entry fewer, so that the count alone shows when a swap has ended.
    sizes = {"old": count, "new": count - 1}
    redis = Redis(lab, "--slowlog-max-len", 1_000_000).start()
    client = Client(unix_socket_path=str(redis.socket))
    for number, (name, size) in enumerate(sizes.items()):
        redis.call("EVAL", FILL, 1, name, number * count, size)
    for name, size in ("many", count), ("few", min(count, SHORT_SET_MEMBERS - 1)):
        redis.call("EVAL", FILL_USERS, 1, name, size)
        sizes[name] = size
    client.set(STOCK, 1)
    client.config_set("slowlog-log-slower-than", 0)
    shop.start(lab, plan)
    config = bench_config(lab, plan, veth_port("dpdk"), {},
                          service={"user": "query:uid", "routes": [*ROUTES, DROP]},
                          redis={"url": redis.url, "stock_key": "stock:{item}"})
    gateway = Gateway(lab, config).start()
    for pid in redis.process.pid, gateway.status()["controlplane"]["pid"]:
        os.sched_setaffinity(pid, {plan.generator_cpu})
    return Stage(plan, lab, client, gateway, sizes)


def wait_line(name: str, rounds: Sequence[Sequence[float]]) -> Contender:
    return Contender(name, [percentile(waits, 99) for waits in rounds],
                     {"p50 ms": [percentile(waits, 50) for waits in rounds],
                      "longest ms": [max(waits) for waits in rounds],
                      "changes": [len(waits) for waits in rounds]})


def measure_shop_keys(stage: Stage) -> list[Row]:
    stock_waits, reservation_waits, seconds = defaultdict(list), [], []
    stage.redis.delete(SOLD_OUT)
    wait_until(stage.install(None), "an empty blacklist")
    for _ in range(stage.plan.rounds):
        stock_waits[IDLE].append(stage.repeat_at_rest(stage.time_last_unit))
        started = time.monotonic()
        with stage.reserving("many") as is_in_force:
            stock_waits[RESERVING].append(stage.repeat(stage.time_last_unit, is_in_force))
            seconds.append(time.monotonic() - started)
        with stage.reserving("few") as is_in_force:
            wait_until(is_in_force, "the reservations")
            reservation_waits.append(stage.repeat_at_rest(stage.time_reservation))
    return [
        Row("From the last unit in Redis to a refusal", "veth", "ms at p99",
            [wait_line(f"while {phase}", each) for phase, each in stock_waits.items()],
            target=at_most(100)),
        Row("From a reservation in Redis to an admission", "veth", "ms at p99",
            [wait_line(f"among {stage.sizes['few']:,} others", reservation_waits)],
            target=at_most(100)),
        Row("Loading reservations from Redis", "veth", "s",
            [Contender(f"{stage.sizes['many']:,} users", seconds)], target=at_most(5))]


def measure(plan: Plan) -> Iterator[Row]:
    items = printed("sold_out", plan.address_bits).split()
    among_many = f"among {len(items):,} other flags"
    waits, seconds, stalls = defaultdict(list), defaultdict(list), defaultdict(list)
    scores = []
    with Lab() as lab, on_veth(lab, plan) as generator:
        stage = set_stage(lab, plan)
        with running_on(plan.generator_cpu):
            for _ in range(plan.rounds):
                stage.redis.delete(SOLD_OUT)
                wait_until(stage.install(None), "an empty blacklist")
                waits[IDLE].append(stage.repeat_at_rest(stage.time_flag))
                for phase, name in (LOADING, "old"), (SWAPPING, "new"):
                    stage.redis.slowlog_reset()
                    started = time.monotonic()
                    waits[phase].append(stage.repeat(stage.time_flag, stage.install(name)))
                    seconds[phase].append(time.monotonic() - started)
                    stalls[phase].append(stage.take_longest_stall_ms())
                stage.redis.sadd(SOLD_OUT, *items)
                wait_until(lambda: stage.entries("sold_out") == len(items), "the flags")
                waits[among_many].append(stage.repeat_at_rest(stage.time_flag))
                scores.append(stage.flood_a_swap(generator, "old", 1 + 1.5 * seconds[SWAPPING][-1]))
            shop_rows = measure_shop_keys(stage)

    entries = f"{stage.sizes['old']:,} entries"
    yield Row("From a flag in Redis to a refusal", "veth", "ms at p99",
              [wait_line(f"while {phase}", waits[phase]) for phase in (IDLE, LOADING, SWAPPING)],
              others=[wait_line(among_many, waits[among_many])], target=at_most(10))
    yield Row("Loading a blacklist from Redis", "veth", "s", [Contender(entries, seconds[LOADING])],
              others=[Contender("in place of as many others", seconds[SWAPPING])],
              target=at_most(5))
    yield Row("Redis's longest command", "veth", "ms",
              [Contender(f"while {phase}", each) for phase, each in stalls.items()],
              target=at_most(10))
    yield Row("Losses while a blacklist is swapped", "veth", "conversations with a lost packet",
              [Contender(entries, [each.lost for each in scores],
                         {"packets sent": [each.packets for each in scores]})], target=at_most(0))
    yield from shop_rows
