"""The sections that need no link run, and memory is within its bounds. Nothing is timed."""

import os

from bench import footprint, in_memory
from bench.section import Plan

CPUS = sorted(os.sched_getaffinity(0))
PLAN = Plan(rounds=1, seconds=5, conversations=2000, address_bits=12, refusals_per_second=20_000,
            server_cpu=CPUS[-1], generator_cpu=CPUS[0])


def test_the_engine_plays_every_work_and_times_every_stage():
    stages, *scaling = in_memory.measure(PLAN)
    assert [len(each.details) for each in stages.subjects] == [6] * 5
    assert all(ns > 0 for each in stages.subjects for ns, in each.details.values())
    assert [row.ratio(row.subjects[0]) > 0 for row in scaling] == [True] * 9


def test_connections_addresses_and_floods_keep_to_their_memory(monkeypatch):
    small = {"buckets": 65_536, "buffer_megabytes": 16, "admitted_connections_per_second": 1000}
    monkeypatch.setattr(footprint, "BASE_SIZES", {**footprint.BASE_SIZES, **small})
    connection, address, growth = (row.subjects[0].median for row in footprint.measure(PLAN))
    assert 500 < connection <= 1024
    assert 16 < address <= 32
    assert growth < 65_536
