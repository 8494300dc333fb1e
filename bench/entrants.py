"""Rushgate on each driver and every peer, as servers that take turns on one veth."""

import time
from contextlib import AbstractContextManager
from functools import partial
from typing import Callable, Sequence

from bench.peers import PEERS
from bench.placement import CoreTime
from bench.section import Contender, Plan
from bench.servers import serving, veth_port
from lab.gateway import Gateway
from lab.network import Lab

Serve = Callable[[Lab, Plan], AbstractContextManager[Gateway | None]]

OURS: dict[str, Serve] = {f"Rushgate, {driver}": partial(serving, port=veth_port(driver))
                          for driver in ("dpdk", "xdp")}
THEIRS: dict[str, Serve] = {peer.name: peer.serving for peer in PEERS}
ENTRANTS = OURS | THEIRS


def split(contenders: Sequence[Contender]) -> tuple[list[Contender], list[Contender]]:
    """Into Rushgate's and the peers'."""
    return ([each for each in contenders if each.name in OURS],
            [each for each in contenders if each.name not in OURS])


class CoreWatch:
    """Times both cores from its making until `stop`."""

    def __init__(self, plan: Plan, gateway: Gateway | None) -> None:
        self._cpus = plan.server_cpu, plan.generator_cpu
        self._gateway = gateway
        self._lcore_s = self._read_lcore_s()
        self._started = time.monotonic()
        self._cores = [CoreTime.of(cpu) for cpu in self._cpus]

    def stop(self) -> tuple[float, float]:
        """The seconds that the server's core and the generator's spent working.

        A polling lcore is never idle, so its core is charged for the turns that found frames and
        for the kernel's softirqs. Where those overlap, the time counts twice.
        """
        server, generator = (CoreTime.of(cpu) for cpu in self._cpus)
        elapsed_s = time.monotonic() - self._started
        server_s = elapsed_s - (server.idle - self._cores[0].idle)
        if self._gateway:
            softirq_s = server.softirq - self._cores[0].softirq
            server_s = min(server_s, self._read_lcore_s() - self._lcore_s + softirq_s)
        return server_s, elapsed_s - (generator.idle - self._cores[1].idle)

    def _read_lcore_s(self) -> float:
        return float(self._gateway.stats()["events"]["busy_ns"]) / 1e9 if self._gateway else 0
