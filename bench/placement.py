"""Which core does a veth's work.

Left alone, a veth runs the receiver's half of the kernel on the sender's core: a kernel server
would have its TCP done by the client's CPU, and AF_XDP its copying. So each of the switch's ports
can hand its frames to the core of the hosts that they are bound for, as a NIC's interrupt would.
These settings belong to the lab's own devices, and go with them.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bench.section import Plan
from lab.network import Lab
from lab.process import Argument


def place(lab: Lab, plan: Plan, is_steered: bool = True) -> None:
    """The server's core receives for the gateway, and the generator's for every other host.

    Steering costs an interrupt between cores for each packet, or for each batch of a stream.
    """
    for host in (host for host in lab.hosts if host.macs):
        receiver = plan.generator_cpu if host is lab.gateway else plan.server_cpu
        words = f"{is_steered << receiver % 32:x}" + ",00000000" * (receiver // 32)
        lab.switch.run("tee", f"/sys/class/net/{host.name}-eth0/queues/rx-0/rps_cpus", stdin=words)


def on_cpu(cpu: int) -> list[Argument]:
    """Goes before a command."""
    return ["taskset", "--cpu-list", cpu]


@dataclass(frozen=True)
class CoreTime:
    """Seconds since boot, by the kernel's account."""

    idle: float
    softirq: float

    @classmethod
    def of(cls, cpu: int) -> Self:
        lines = map(str.split, Path("/proc/stat").read_text().splitlines())
        ticks = next(words[1:] for words in lines if words[0] == f"cpu{cpu}")
        _, _, _, idle, waiting, _, softirq, *_ = (int(each) / os.sysconf("SC_CLK_TCK")
                                                  for each in ticks)
        return cls(idle + waiting, softirq)
