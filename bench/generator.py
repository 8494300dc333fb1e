"""Runs rushgate-load, the generator in bench/load/."""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Iterator, Sequence

from bench.section import Plan
from lab.gateway import program
from lab.host import Host
from lab.network import Lab
from lab.process import Argument, LabError

ROUTER_MAC = "02:00:00:00:01:02"  # as in bench/load/segment.h


@dataclass(frozen=True)
class Score:
    started: int
    conversations: int  # that were checked to their end; of a proxied play, requests
    packets: int  # sent to the server
    replies: int
    elapsed_ns: int
    was_the_limit: bool  # the generator, and not the server

    @property
    def lost(self) -> int:
        return self.started - self.conversations

    @property
    def per_second(self) -> float:
        return self.conversations / max(self.elapsed_ns, 1) * 1e9

    @classmethod
    def total(cls, scores: Sequence["Score"]) -> "Score":
        return cls(sum(each.started for each in scores), sum(each.conversations for each in scores),
                   sum(each.packets for each in scores), sum(each.replies for each in scores),
                   sum(each.elapsed_ns for each in scores),
                   sum(each.was_the_limit for each in scores) > len(scores) / 2)


class Player:
    """A program that prints "ready", and then a line for each line that it is given."""

    def __init__(self, command: Sequence[Argument]) -> None:
        self._process = subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, text=True, start_new_session=True)
        self.read("ready")

    def write(self, *words: Argument) -> None:
        print(*words, file=self._process.stdin, flush=True)

    def read(self, start: str) -> str:
        assert self._process.stdout
        line: str = self._process.stdout.readline()
        if not line.startswith(start):
            raise LabError(line.strip() or f"the generator exited {self._process.wait()}")
        return line

    def close(self) -> None:
        """On memif, only after the server has stopped: see bench/load/main.c."""
        with self._process:
            self._process.terminate()


class Generator(Player):
    def __init__(self, host: Host, plan: Plan, *link: str) -> None:
        super().__init__(host.command("taskset", "--cpu-list", plan.generator_cpu,
                                      program("rushgate-load"), plan.address_bits, *link))

    def start(self, work: str, seconds: float, conversations: int, per_second: float = 0) -> None:
        """It ends by itself at either bound. Only the work "flood" has a rate."""
        self.write(work, round(seconds * 1000), conversations, round(per_second))

    def finish(self) -> Score:
        return Score(**json.loads(self.read("{")))

    def play(self, work: str, seconds: float, conversations: int) -> Score:
        self.start(work, seconds, conversations)
        return self.finish()


@contextmanager
def on_veth(lab: Lab, plan: Plan) -> Iterator[Generator]:
    """In a host of its own on the lab's switch, where it stands for the router."""
    host = lab.add_host("crowd")
    host.sysctl("net.ipv6.conf.default.disable_ipv6", 1)
    lab.plug(host)
    host.ip(f"link set eth0 address {ROUTER_MAC}")
    generator = Generator(host, plan, "veth", "eth0")
    try:
        yield generator
    finally:
        generator.close()
