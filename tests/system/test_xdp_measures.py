"""The benchmark's XDP section runs, and passes its own checks. Nothing is timed."""

import os

import pytest

from bench import xdp
from bench.section import Plan
from lab.gateway import program
from lab.process import run

CPUS = sorted(os.sched_getaffinity(0))


def test_every_row_has_a_sample_from_each_round():
    rows = list(xdp.measure(Plan(rounds=2, seconds=0.2, conversations=5000, address_bits=10,
                                 refusals_per_second=1, server_cpu=CPUS[-1],
                                 generator_cpu=CPUS[0])))
    assert [[len(each.samples) for each in row.subjects] for row in rows] == [[2] * 3, [2], [2]]
    assert all(each.median > 0 for row in rows for each in row.subjects)


@pytest.mark.parametrize("arguments", [[], [7, 1, 1], [8, "many", 1], [8, 1, 0]], ids=str)
def test_the_timer_refuses_bad_arguments(arguments):
    done = run(program("rushgate-xdp-timer"), *arguments, check=False)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
