"""The generator, and the two servers that it is played against."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache
from ipaddress import IPv4Address
from pathlib import Path
from typing import Iterator

from bench.section import Plan
from lab.gateway import Gateway, Json, program, shop_config
from lab.network import Lab
from lab.process import LabError

# These match bench/load/. The socket is abstract, so it belongs to the lab's namespace.
SOCKET = "bench"
DEVICE = f"net_memif0,role=server,socket={SOCKET},mac=02:00:00:00:00:01"
FIRST_ADDRESS = IPv4Address("100.64.0.0")
SOLD_OUT_ITEM, LIMITED_ITEM = "1001", "2002"

ROUTE = {"name": "buy", "path": "/buy", "item": "query:sku",
         "limits": [{"per": "ip", "rate": "10/s"}, {"per": "item", "rate": "1/h", "burst": 1}]}


class Generator:
    """`cleanup` ends it. That must come after the server has stopped: see bench/load/main.c."""

    def __init__(self, lab: Lab, plan: Plan, cleanup: ExitStack) -> None:
        self._command = lab.gateway.command("taskset", "--cpu-list", plan.generator_cpu,
                                            program("rushgate-load"), SOCKET, plan.address_bits)
        self._cleanup = cleanup

    def connect(self) -> None:
        self._process = self._cleanup.enter_context(subprocess.Popen(
            [str(word) for word in self._command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, text=True, start_new_session=True))

    def play(self, work: str, seconds: float, conversations: int) -> Json:
        assert self._process.stdin and self._process.stdout
        print(work, round(seconds * 1000), conversations, file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer.startswith("{"):
            raise LabError(f"playing {work}: {answer.strip()}")
        return dict(json.loads(answer))


@contextmanager
def bouncing(lab: Lab, plan: Plan) -> Iterator[tuple[Generator, Json]]:
    """The dict receives the loop's own counts when the `with` ends."""
    counts: Json = {}
    with ExitStack() as cleanup:
        generator = Generator(lab, plan, cleanup)
        loop = lab.gateway.start("taskset", "--cpu-list", plan.server_cpu,
                                 program("rushgate-bounce"), DEVICE)
        try:
            loop.wait_until(lambda: "ready" in loop.log, "the bounce loop")
            generator.connect()
            yield generator, counts
        finally:
            loop.stop()
    counts.update(json.loads(loop.log.splitlines()[-1]))


@cache
def write_blacklist(lab: Lab, address_bits: int) -> Path:
    return lab.write("blacklist.txt", "".join(f"{FIRST_ADDRESS + 2 * index + 1}\n"
                                              for index in range(2**address_bits)))


def gateway_config(lab: Lab, plan: Plan) -> Json:
    config = shop_config(lab, [ROUTE],
                         blacklist={"files": [write_blacklist(lab, plan.address_bits)]})
    config["ports"][0]["device"] = DEVICE
    config["dataplane"] = {"lcores": [plan.server_cpu], "hugepages": False, "idle": "spin",
                           "tables": {"refusals_per_second": plan.refusals_per_second}}
    return config


@contextmanager
def serving(lab: Lab, plan: Plan) -> Iterator[tuple[Generator, Gateway]]:
    """A gateway with one item sold out, and the only token for the other one spent."""
    with ExitStack() as cleanup:
        generator = Generator(lab, plan, cleanup)
        gateway = Gateway(lab, gateway_config(lab, plan)).start()
        try:
            gateway.cli("soldout", SOLD_OUT_ITEM)
            generator.connect()
            generator.play("admitted", seconds=1, conversations=1)
            yield generator, gateway
        finally:
            gateway.stop()


def last_two_cpus() -> tuple[int, int]:
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise LabError("the benchmark needs two CPUs: one for the server, one for the generator")
    return allowed[-2], allowed[-1]
