"""The packet-level rows count only what they have checked. Nothing here depends on speed."""

import os
from bisect import bisect
from dataclasses import replace
from ipaddress import ip_network

import pytest

from bench import veth
from bench.generator import on_veth
from bench.memif import WORKS, staged
from bench.section import Plan
from bench.servers import running, serving, veth_port
from bench.tables import LIMITED_ITEM, ON_SALE_ITEM, SOLD_OUT_ITEM, printed
from lab.gateway import program
from lab.process import LabError, run

CONVERSATIONS = 3000
CPUS = sorted(os.sched_getaffinity(0))
PLAN = Plan(rounds=1, seconds=30, conversations=CONVERSATIONS, address_bits=10,
            refusals_per_second=200_000, server_cpu=CPUS[-1], generator_cpu=CPUS[0])

pytestmark = pytest.mark.driver("dpdk")


def test_the_full_tables_have_their_sizes_and_no_entry_hides_another():
    lines = printed("blacklist", 20).split()
    cidrs = sorted((int(each[0]), int(each[-1]))
                   for each in (ip_network(line) for line in lines if "/" in line))
    assert (len(set(lines)), len(cidrs)) == (2**20 + 100_000, 100_000)
    assert all(earlier[1] < later[0] for earlier, later in zip(cidrs, cidrs[1:]))
    for address in (int(ip_network(line)[0]) for line in lines[:2**20:100]):
        first, last = cidrs[bisect(cidrs, (address, 2**32)) - 1]
        assert not first <= address <= last
    items = set(printed("sold_out", 20).split())
    assert len(items) == 10_000
    assert items & {SOLD_OUT_ITEM, ON_SALE_ITEM, LIMITED_ITEM} == {SOLD_OUT_ITEM}


def test_every_memif_row_plays_and_the_gateway_counts_the_same(lab):
    with staged(lab, PLAN) as stage:
        scores = {work: stage.measure(work)[0].score for work in WORKS}
    assert {(each.conversations, each.lost) for each in scores.values()} == {(CONVERSATIONS, 0)}
    del scores["proxied"]
    assert {work: (each.packets / CONVERSATIONS, each.replies / CONVERSATIONS)
            for work, each in scores.items()} == {
        "blacklisted": (1, 0), "syn": (1, 1), "sold_out": (4, 3), "rate_limited": (4, 3)}


def test_neither_an_echo_nor_another_refusal_is_taken_for_the_answer(lab):
    with staged(lab, PLAN) as stage:
        stage.gateway.may_crash = True  # memif's driver does not survive its client
        stage.gateway.cli("soldout", LIMITED_ITEM)
        with pytest.raises(LabError, match="expected a SYN-ACK"):
            stage.loop_load.play("syn", PLAN.seconds, 1)
        with pytest.raises(LabError, match="expected the refusal.*HTTP/1.1 410"):
            stage.gateway_load.play("rate_limited", PLAN.seconds, 1)


def test_a_refusal_is_not_taken_for_the_backends_reply(lab):
    with staged(lab, PLAN) as stage:
        stage.gateway.may_crash = True
        stage.gateway.cli("soldout", ON_SALE_ITEM)
        with pytest.raises(LabError, match="expected the backend's reply.*HTTP/1.1 410"):
            stage.gateway_load.play("proxied", PLAN.seconds, CONVERSATIONS)


def test_every_server_on_a_veth_refuses():
    row, = veth.measure(replace(PLAN, conversations=500))
    assert [each.name for each in (*row.subjects, *row.baselines, *row.others)] == [
        "Rushgate, dpdk", "Rushgate, xdp", "responder", "nginx", "nginx with Lua", "HAProxy"]
    assert all(each.median > 0 for each in (*row.subjects, *row.baselines, *row.others))


def test_lost_conversations_are_not_counted(lab):
    with on_veth(lab, PLAN) as generator, running(lab, PLAN, "rushgate-responder", "eth0"):
        with lab.dropping(lab.gateway, sent="tcp flags & fin != 0 numgen inc mod 2 == 0"):
            score = generator.play("refused", PLAN.seconds, 100)
    assert score.started == 100
    assert 0 < score.conversations <= 50


def test_a_flood_keeps_its_pace_and_its_bounds_when_nobody_answers(lab):
    with on_veth(lab, PLAN) as generator:
        generator.start("flood", PLAN.seconds, conversations=200, per_second=10_000)
        by_count = generator.finish()
        generator.start("flood", 0.2, conversations=10**6, per_second=1000)
        by_time = generator.finish()
    assert (by_count.started, by_count.conversations) == (200, 0)
    assert 0 < by_time.started <= 200


def test_a_wrong_refusal_on_a_veth_ends_the_run(lab):
    with on_veth(lab, PLAN) as generator, serving(lab, PLAN, veth_port("dpdk")) as gateway:
        gateway.cli("restock", SOLD_OUT_ITEM)
        with pytest.raises(LabError, match="expected the refusal.*HTTP/1.1 (429|502)"):
            generator.play("refused", PLAN.seconds, CONVERSATIONS)


def test_the_generator_keeps_off_any_interface_but_its_own(lab):
    done = run(*lab.client.command(program("rushgate-load"), 8, "veth", "eth0"), check=False)
    assert done.returncode == 2
    assert "not the veth that bench/run makes" in done.stderr
