"""The benchmark counts only what it has checked. Nothing here depends on speed."""

import json
from pathlib import Path

import pytest

from bench.servers import LIMITED_ITEM, Plan, bouncing, last_two_cpus, serving
from lab.process import LabError, run

CONVERSATIONS = 3000
GENERATOR_CPU, SERVER_CPU = last_two_cpus()
PLAN = Plan(rounds=1, seconds=30, conversations=CONVERSATIONS, address_bits=10,
            refusals_per_second=1000, server_cpu=SERVER_CPU, generator_cpu=GENERATOR_CPU)


def test_a_short_run_checks_every_reply(tmp_path):
    done = run(Path(__file__).parents[2] / "bench/run",
               "--rounds=1", "--seconds=30", f"--conversations={CONVERSATIONS}",
               "--address-bits=10", "--json", tmp_path / "results.json")
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    per_conversation = {work: (row["samples"][0]["packets"] / CONVERSATIONS,
                               row["samples"][0]["checked_replies"] / CONVERSATIONS)
                        for work, row in rows.items()}
    assert per_conversation == {"bounce": (1, 1), "blacklisted": (1, 0), "syn": (1, 1),
                                "sold_out": (4, 3), "rate_limited": (4, 3)}
    assert "Rate-limited conversations" in done.stdout


def test_the_generator_does_not_take_an_echo_for_an_answer(lab):
    with pytest.raises(LabError, match="expected a SYN-ACK"):
        with bouncing(lab, PLAN) as (generator, _):
            generator.play("syn", PLAN.seconds, 1)


def test_the_generator_does_not_take_one_refusal_for_another(lab):
    with pytest.raises(LabError, match="expected the refusal.*HTTP/1.1 410"):
        with serving(lab, PLAN) as (generator, gateway):
            gateway.may_crash = True
            gateway.cli("soldout", LIMITED_ITEM)
            generator.play("rate_limited", PLAN.seconds, 1)
