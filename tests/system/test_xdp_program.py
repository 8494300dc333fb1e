"""The packet-in, packet-out tests of tests/bpf, which are here because they need root."""

import os
from pathlib import Path

import pytest

from lab.process import run

SOURCES = sorted(Path(__file__).parents[1].glob("bpf/test_*.c"))


@pytest.mark.parametrize("name", [source.stem for source in SOURCES])
def test_the_program_in_the_kernel(name):
    done = run(Path(os.environ["RUSHGATE_TEST_BUILD"], "tests/bpf", name), check=False)
    assert done.returncode == 0 and "[  PASSED  ]" in done.stderr, done.stdout + done.stderr
