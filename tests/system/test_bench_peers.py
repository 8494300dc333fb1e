"""The peers do Rushgate's job, and the sections that compare them run. Nothing is timed."""

import os
from dataclasses import replace

import pytest

from bench import flood, shop, wrk
from bench.entrants import ENTRANTS
from bench.peers import PEERS
from bench.section import Plan
from bench.tables import LIMITED_ITEM, ON_SALE_ITEM, write_tables
from lab.addresses import CLIENT
from lab.messages import fetch

CPUS = sorted(os.sched_getaffinity(0))
PLAN = Plan(rounds=1, seconds=0.3, conversations=1000, address_bits=10, refusals_per_second=20_000,
            server_cpu=CPUS[-1], generator_cpu=CPUS[0])


@pytest.mark.driver("dpdk")  # unused: this keeps the test from running once for each
@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.name)
def test_a_peer_applies_every_table(lab, peer):
    def ask(target, source=None):
        reply = fetch(lab.client, target, source=source)
        return reply.status, reply.body

    tables = write_tables(lab, PLAN)
    entries = tables.blacklist.read_text().split()
    listed = [[each for each in entries if ("/" in each) == is_cidr][-1].partition("/")[0]
              for is_cidr in (False, True)]
    shop.start(lab, PLAN)
    with peer.serving(lab, PLAN):
        last_sold_out = tables.sold_out.read_text().split()[-1]
        assert ask(f"/buy?sku={last_sold_out}") == (410, b'{"error":"sold_out"}')
        assert ask(f"/buy?sku={LIMITED_ITEM}")[0] == 200
        assert ask(f"/buy?sku={LIMITED_ITEM}") == (429, b'{"error":"rate_limited"}')
        assert {ask(f"/bag?sku={ON_SALE_ITEM}") for _ in range(20)} == {(200, shop.ANSWER)}
        for address in listed:
            lab.client.ip(f"route add local {address} dev lo")
            lab.gateway.ip(f"route add {address} via {CLIENT}")
            with pytest.raises((EOFError, ConnectionError)):
                ask("/", source=address)


@pytest.fixture
def entrants(monkeypatch):
    """Each takes seconds, so only a long run has them all."""
    if not os.environ.get("RUSHGATE_LONG"):
        few = {name: ENTRANTS[name] for name in ("Rushgate, xdp", "HAProxy")}
        monkeypatch.setattr(wrk, "ENTRANTS", few)
        monkeypatch.setattr(flood, "ENTRANTS", few)
    return list(wrk.ENTRANTS)


def measured(contenders):
    return [each.name for each in contenders if each.median > 0]


def test_wrk_gets_the_right_replies(entrants, monkeypatch):
    """With a download that even a loaded machine finishes."""
    monkeypatch.setattr(shop, "DOWNLOAD", shop.DOWNLOAD[:20_000])
    monkeypatch.setattr(wrk, "WORKS", (*wrk.WORKS[:2], replace(wrk.WORKS[2], body=shop.DOWNLOAD)))
    monkeypatch.setattr(wrk, "PLACEMENTS", [True])
    rows = list(wrk.measure(PLAN))
    assert [measured([*row.subjects, *row.baselines]) for row in rows] == [entrants] * 6


def test_buyers_are_served_during_a_small_flood(entrants):
    row, = flood.measure(PLAN)
    assert [name for name in measured([*row.subjects, *row.others])
            if not name.endswith(flood.UNSTEERED)] == entrants
    assert all(each.details["flood refused/s"][0] > 0 for each in row.subjects)
