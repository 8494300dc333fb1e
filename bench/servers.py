"""Rushgate with the benchmark's tables, and the yardsticks that it is measured beside."""

import math
import os
import shutil
import signal
from contextlib import ExitStack, contextmanager
from typing import Iterator

from bench.section import Plan
from bench.tables import write_tables
from lab.gateway import Gateway, Json, program, shop_config
from lab.network import Lab
from lab.process import Argument, Process, wait_until
from lab.servers import Redis

SLICE_S = 0.1
LEAST_IN_SLICE = 10_000

ROUTES: list[Json] = [
    {"name": "buy", "path": "/buy", "item": "query:sku",
     "limits": [{"per": "ip", "rate": "10/s"}, {"per": "item", "rate": "1/h", "burst": 1}]},
    # Every request spends two tokens here, and none is refused.
    {"name": "bag", "path": "/bag", "item": "query:sku",
     "limits": [{"per": "ip", "rate": "1000000/s"}, {"per": "item", "rate": "1000000/s"}]},
]


def memif_device(socket: str) -> str:
    """The socket is abstract, so it belongs to the lab's namespace."""
    return f"net_memif0,role=server,socket={socket},mac=02:00:00:00:00:01"


def veth_port(driver: str) -> Json:
    return {"driver": driver, "device": "net_af_xdp0,iface=eth0" if driver == "dpdk" else "eth0"}


def bench_config(lab: Lab, plan: Plan, port: Json, sizes: Json, service: Json | None = None,
                 **changes: Json) -> Json:
    """One spinning lcore. Tables that `sizes` does not name have their defaults."""
    config = shop_config(lab, ROUTES, service, (), **changes)
    config["ports"] = [{**port, "addresses": config["ports"][0]["addresses"]}]
    config["dataplane"] = {"lcores": [plan.server_cpu], "hugepages": False, "idle": "spin",
                           "tables": {"refusals_per_second": plan.refusals_per_second, **sizes}}
    return config


@contextmanager
def serving(lab: Lab, plan: Plan, port: Json, sizes: Json | None = None,
            service: Json | None = None) -> Iterator[Gateway]:
    """With every list loaded."""
    tables = write_tables(lab, plan)
    items = tables.sold_out.read_text().split()
    with ExitStack() as cleanup:
        redis = Redis(lab).start()
        cleanup.callback(redis.stop)
        redis.call("SADD", "rushgate:soldout", *items)

        config = bench_config(lab, plan, port, sizes or {}, service, redis={"url": redis.url},
                              blacklist={"files": [tables.blacklist]})
        # Or the next gateway in this lab would start with this one's lists.
        cleanup.callback(shutil.rmtree, config["control"]["state_dir"], ignore_errors=True)
        gateway = Gateway(lab, config).start()
        cleanup.callback(gateway.stop)

        due = {"blacklist": tables.blacklist.read_bytes().count(b"\n"), "sold_out": len(items)}
        wait_until(lambda: due == {name: each["entries"] for name, each
                                   in gateway.status()["lists"].items() if name in due},
                   f"the gateway's lists to hold {due}")
        yield gateway


@contextmanager
def running(lab: Lab, plan: Plan, name: str, argument: Argument) -> Iterator[Process]:
    """rushgate-bounce or rushgate-responder, in the gateway's place."""
    process = lab.gateway.start("taskset", "--cpu-list", plan.server_cpu, program(name), argument)
    try:
        process.wait_until(lambda: "ready" in process.log, name)
        yield process
    finally:
        process.stop()


@contextmanager
def stopped(pid: int) -> Iterator[None]:
    """Keeps a polling server off its CPU while another has its turn."""
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def slices_of(plan: Plan) -> list[tuple[float, int]]:
    """The seconds and the conversations that bound each of a sample's turns."""
    count = math.ceil(min(plan.seconds / SLICE_S, plan.conversations / LEAST_IN_SLICE))
    return [(plan.seconds / count, plan.conversations // count)] * count
