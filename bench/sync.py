"""How soon what is written to Redis is in force, and what a long blacklist costs meanwhile."""

import math
import os
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Callable, Iterator, Sequence

from redis import Redis as Client

from bench import shop
from bench.flood import running_on
from bench.generator import Generator, Score, on_veth
from bench.section import Contender, Plan, Row, at_most
from bench.servers import bench_config, veth_port
from bench.tables import printed
from lab.gateway import Gateway
from lab.messages import Connection
from lab.network import Lab
from lab.process import LabError, wait_until
from lab.servers import Redis

BLACKLIST, SOLD_OUT = "rushgate:blacklist", "rushgate:soldout"
FULL_COUNT, FULL_BITS = 1_000_000, 20
FLAG_PAUSE_S = 0.003
ASK_PAUSE_S = 0.0002  # or the asking would take the CPU from what it waits for
LOOK_S = 0.1
PATIENCE_S = 60
FLOOD_PER_SECOND = 5000
IDLE, LOADING, SWAPPING = "nothing else changes", "a list loads", "a list is swapped"

# The addresses are scattered over 240.0.0.0/4, where the generator has no client.
FILL = """for number = ARGV[1] + 1, ARGV[1] + ARGV[2] do
    local n = number * 2654435761 % 2^28
    redis.call('SADD', KEYS[1], string.format('%d.%d.%d.%d', 240 + n / 2^24, n / 2^16 % 256,
                                              n / 256 % 256, n % 256))
end"""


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

    def time_flag(self, connection: Connection, item: str) -> float:
        request = shop.request(f"/bag?sku={item}")
        if (status := connection.ask(request).status) != 200:
            raise LabError(f"an item on sale was answered with {status}")
        started = time.perf_counter()
        self.redis.sadd(SOLD_OUT, item)
        while connection.ask(request).status != 410:
            if time.perf_counter() - started > PATIENCE_S:
                raise LabError("a flag never came into force")
            time.sleep(ASK_PAUSE_S)
        waited_ms = 1000 * (time.perf_counter() - started)
        self.redis.srem(SOLD_OUT, item)
        return waited_ms

    def time_flags(self, is_over: Callable[[], bool]) -> list[float]:
        waits: list[float] = []
        started = looked = time.monotonic()
        with Connection.open(self.lab.client) as connection:
            while time.monotonic() - started < PATIENCE_S:
                waits.append(self.time_flag(connection, f"flag{time.monotonic_ns()}"))
                time.sleep(FLAG_PAUSE_S)
                if time.monotonic() - looked > LOOK_S:
                    if is_over():
                        return waits
                    looked = time.monotonic()
        raise LabError("the blacklist never came into force")

    def time_flags_at_rest(self) -> list[float]:
        end = time.monotonic() + self.plan.seconds
        return self.time_flags(lambda: time.monotonic() > end)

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
    client.config_set("slowlog-log-slower-than", 0)
    shop.start(lab, plan)
    config = bench_config(lab, plan, veth_port("dpdk"), {}, redis={"url": redis.url})
    gateway = Gateway(lab, config).start()
    for pid in redis.process.pid, gateway.status()["controlplane"]["pid"]:
        os.sched_setaffinity(pid, {plan.generator_cpu})
    return Stage(plan, lab, client, gateway, sizes)


def flag_line(name: str, rounds: Sequence[Sequence[float]]) -> Contender:
    return Contender(name, [percentile(waits, 99) for waits in rounds],
                     {"p50 ms": [percentile(waits, 50) for waits in rounds],
                      "longest ms": [max(waits) for waits in rounds],
                      "flags": [len(waits) for waits in rounds]})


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
                waits[IDLE].append(stage.time_flags_at_rest())
                for phase, name in (LOADING, "old"), (SWAPPING, "new"):
                    stage.redis.slowlog_reset()
                    started = time.monotonic()
                    waits[phase].append(stage.time_flags(stage.install(name)))
                    seconds[phase].append(time.monotonic() - started)
                    stalls[phase].append(stage.take_longest_stall_ms())
                stage.redis.sadd(SOLD_OUT, *items)
                wait_until(lambda: stage.entries("sold_out") == len(items), "the flags")
                waits[among_many].append(stage.time_flags_at_rest())
                scores.append(stage.flood_a_swap(generator, "old", 1 + 1.5 * seconds[SWAPPING][-1]))

    entries = f"{stage.sizes['old']:,} entries"
    yield Row("From a flag in Redis to a refusal", "veth", "ms at p99",
              [flag_line(f"while {phase}", waits[phase]) for phase in (IDLE, LOADING, SWAPPING)],
              others=[flag_line(among_many, waits[among_many])], target=at_most(10))
    yield Row("Loading a blacklist from Redis", "veth", "s", [Contender(entries, seconds[LOADING])],
              others=[Contender("in place of as many others", seconds[SWAPPING])],
              target=at_most(5))
    yield Row("Redis's longest command", "veth", "ms",
              [Contender(f"while {phase}", each) for phase, each in stalls.items()],
              target=at_most(10))
    yield Row("Losses while a blacklist is swapped", "veth", "conversations with a lost packet",
              [Contender(entries, [each.lost for each in scores],
                         {"packets sent": [each.packets for each in scores]})], target=at_most(0))
