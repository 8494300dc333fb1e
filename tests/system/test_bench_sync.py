"""The section about Redis runs. Nothing is timed."""

import os

from bench import sync
from bench.section import Plan
from bench.servers import bench_config
from lab.gateway import SMALL_TABLES

CPUS = sorted(os.sched_getaffinity(0))
PLAN = Plan(rounds=1, seconds=0.1, conversations=2000, address_bits=10, refusals_per_second=20_000,
            server_cpu=CPUS[-1], generator_cpu=CPUS[0])


def test_changes_are_timed_and_a_swap_is_flooded(monkeypatch):
    monkeypatch.setattr(sync, "FLOOD_PER_SECOND", 200)
    monkeypatch.setattr(sync, "bench_config", lambda lab, plan, port, _, **changes:
                        bench_config(lab, plan, port, SMALL_TABLES, **changes))
    flags, load, stalls, losses, stock, reservation, reservations = sync.measure(PLAN)
    assert [each.details["changes"][0] > 0 for row in (flags, stock, reservation)
            for each in row.subjects] == [True] * 6
    assert (load.subjects[0].name, reservations.subjects[0].name) == ("976 entries", "976 users")
    assert [each.median > 0 for each in stalls.subjects] == [True] * 2
    assert losses.subjects[0].details["packets sent"][0] > 0
