"""The benchmark counts only what it has checked. Nothing here depends on speed."""

import pytest

from bench.measure import measure_round
from bench.section import Plan
from bench.servers import LIMITED_ITEM, bouncing, last_two_cpus, serving
from lab.process import LabError

CONVERSATIONS = 3000
GENERATOR_CPU, SERVER_CPU = last_two_cpus()
PLAN = Plan(rounds=1, seconds=30, conversations=CONVERSATIONS, address_bits=10,
            refusals_per_second=3_000_000, server_cpu=SERVER_CPU, generator_cpu=GENERATOR_CPU)

pytestmark = pytest.mark.driver("dpdk")


def test_a_short_run_checks_every_reply(lab):
    samples = measure_round(lab, PLAN)
    per_conversation = {work: (each.packets / CONVERSATIONS, each.checked_replies / CONVERSATIONS)
                        for work, each in samples.items()}
    assert per_conversation == {"bounce": (1, 1), "blacklisted": (1, 0), "syn": (1, 1),
                                "sold_out": (4, 3), "rate_limited": (4, 3)}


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
