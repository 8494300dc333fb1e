"""The XDP driver: its program's time in the kernel, its idle cost, and its return after kill -9.

docs/xdp.md gives the method.
"""

import json
import os
import signal
import time
from pathlib import Path
from typing import Iterator

from bench.placement import on_cpu
from bench.section import Contender, Plan, Row, at_most
from bench.tables import SOLD_OUT_ITEM, write_tables
from lab.addresses import GATEWAY
from lab.gateway import Gateway, program, shop_config
from lab.messages import Connection, fetch, request
from lab.network import Lab
from lab.process import PATIENCE_S, LabError, is_running, run

NAME = "Rushgate, xdp"
WORKS = {"address": "dropped, by its address", "cidr": "dropped, by a CIDR",
         "syn": "SYN answered"}
FRAMES_PER_SECOND = 2_000_000  # so that a sample takes well under the plan's time
KNOCK_S = 0.01


def time_program(plan: Plan) -> Row:
    frames = min(round(plan.seconds * FRAMES_PER_SECOND) + 1, plan.conversations, 100_000_000)
    output = run(*on_cpu(plan.server_cpu), program("rushgate-xdp-timer"), plan.address_bits,
                 plan.rounds + 1, frames, timeout_s=120 + 10 * plan.rounds * plan.seconds).stdout
    _warming_up, *rounds = map(json.loads, output.splitlines())
    return Row("The XDP program", "memory", "ns/packet",
               [Contender(name, [each[work] for each in rounds]) for work, name in WORKS.items()],
               others=[Contender("of each, the feeder's", [each["feeder"] for each in rounds])])


def busy_ns(gateway: Gateway, pids: list[int]) -> int:
    return sum(int(path.read_text().split()[0]) for pid in [gateway.process.pid, *pids]
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def idle_percent(gateway: Gateway, seconds: float) -> float:
    """Of one core, for every thread of all three processes."""
    status = gateway.status()
    pids = [status[part]["pid"] for part in ("dataplane", "controlplane")]
    started, before = time.monotonic_ns(), busy_ns(gateway, pids)
    time.sleep(seconds)
    return 100 * (busy_ns(gateway, pids) - before) / (time.monotonic_ns() - started)


def knock(lab: Lab) -> int | None:
    """The status for a sold-out item, or None if a SYN gets no prompt answer."""
    with lab.client.tcp_socket(GATEWAY) as attempt:
        attempt.settimeout(KNOCK_S)
        try:
            attempt.connect((GATEWAY, 80))
        except TimeoutError:
            return None
        attempt.settimeout(PATIENCE_S)
        return Connection(attempt).ask(request(f"/buy/{SOLD_OUT_ITEM}")).status


def seconds_to_return(lab: Lab, gateway: Gateway) -> float:
    before = gateway.status()
    started = time.monotonic()
    os.kill(before["dataplane"]["pid"], signal.SIGKILL)
    while is_running(before["dataplane"]["pid"]) or not (status := knock(lab)):
        if time.monotonic() - started > PATIENCE_S:
            raise LabError(f"the dataplane did not come back:\n{gateway.log}")
        time.sleep(0.001)
    elapsed = time.monotonic() - started
    gateway.wait_until_serving()
    if status != 410 or gateway.status()["lists"] != before["lists"]:
        raise LabError("the dataplane came back without its lists")
    return elapsed


def measure(plan: Plan) -> Iterator[Row]:
    yield time_program(plan)
    with Lab(driver="xdp") as lab:
        gateway = Gateway(lab, shop_config(
            lab, [{"path": "/buy/{item}"}], dataplane={"lcores": [plan.server_cpu], "tables": None},
            blacklist={"files": [write_tables(lab, plan).blacklist]})).start()
        gateway.cli("soldout", SOLD_OUT_ITEM)
        if fetch(lab.client, f"/buy/{SOLD_OUT_ITEM}").status != 410:
            raise LabError("a sold-out item was not refused")
        idle = [idle_percent(gateway, plan.seconds) for _ in range(plan.rounds)]
        yield Row("Idle", "veth", "% of a core", [Contender(NAME, idle)], target=at_most(5))
        returns = [seconds_to_return(lab, gateway) for _ in range(plan.rounds)]
        yield Row("Serving again after kill -9", "veth", "s", [Contender(NAME, returns)],
                  target=at_most(2))
