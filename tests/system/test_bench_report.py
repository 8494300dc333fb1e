"""The benchmark's arithmetic, tables and chart, for samples whose answers are known."""

import json
import shutil
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from bench import __main__ as command
from bench import flood, memif, wrk
from bench.generator import Score
from bench.publish import CHART, DOCS, PAGE, publish
from bench.report import describe_row, format_row, format_summary
from bench.section import BUSY_NS, Contender, Plan, Row, at_least, at_most
from bench.sections import Section
from lab.process import LabError

DRIVERS = [Contender("Rushgate, dpdk", [90, 10, 2000], {BUSY_NS: [7, 9, 8]}),
           Contender("Rushgate, xdp", [60], generator_limited=True)]
PEERS = [Contender("nginx", [50]), Contender("HAProxy", [70, 80])]
RATES = Row("Proxied", "veth", "requests/s", DRIVERS, PEERS, target=at_least(1))
REFUSALS = Row("Conversations refused", "memif", "packets/s", [Contender("Rushgate", [8e6])],
               [Contender("bounce loop", [16e6])], target=at_least(0.5))


def report_of(*rows):
    section = {"title": "All", "rows": [describe_row(row) for row in rows], "error": None}
    return {"machine": {"cpu": "Z80", "cpus": 2, "kernel": "6.1"}, "plan": {"rounds": 3},
            "sections": {"all": section}}


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]]
            for line in table.splitlines() if line.startswith("| ") and "--" not in line]


def test_medians_are_compared_with_the_best_baseline():
    assert cells(format_row(describe_row(RATES))) == [
        ["Proxied (veth)", "requests/s", "ratio", "target", "busy ns/packet"],
        ["Rushgate, dpdk", "90.0", "1.20", "≥ 1: met", "8.00"],
        ["Rushgate, xdp †", "60.0", "0.80", "≥ 1: MISSED", ""],
        ["nginx", "50.0", "0.67", "", ""],
        ["HAProxy", "75.0", "1.00", "", ""]]


def test_a_near_miss_is_not_rounded_to_its_target():
    served = Row("Buyers", "veth", "%", [Contender("Rushgate", [99.867])], target=at_least(99.9))
    assert cells(format_row(describe_row(served)))[1] == ["Rushgate", "99.867", "≥ 99.9: MISSED"]
    close = replace(REFUSALS, subjects=[Contender("Rushgate", [7.984e6])])
    assert cells(format_row(describe_row(close)))[1][2:] == ["0.499", "≥ 0.5: MISSED"]


def test_one_subject_that_misses_is_a_missed_row():
    assert format_summary(report_of(RATES, REFUSALS)) == (
        "1 of 2 targets are met. The others:\n\n- Proxied (veth): missed")


def test_a_target_met_in_a_doubtful_run_is_not_counted():
    row = replace(REFUSALS, doubt="the loop was slow")
    assert "≥ 0.5: NOT SHOWN" in format_row(describe_row(row))
    assert format_summary(report_of(row)) == (
        "0 of 1 targets are met. The others:\n\n- Conversations refused (memif): not shown")


@pytest.mark.parametrize("millions, kept", [([14, 15, 5, 5, 13, 16, 4], [14, 13]), ([5], [5] * 10)])
def test_turns_on_a_slow_link_are_left_out_if_there_are_others(millions, kept):
    turns = ((None, memif.Sample(Score(0, rate * 10**6, 0, 0, 10**9, False), 0))
             for rate in cycle(millions))
    stage = SimpleNamespace(plan=Plan(2, 0.1, 10**9, 20, 1, 1, 0), measure=lambda _: next(turns))
    assert [loop.score.per_second / 1e6 for _, loop in memif.take_turns(stage, "syn")] == kept


def test_one_bad_round_of_the_flood_counts():
    good, bad = flood.Sample([0.01], 100, 100), flood.Sample([None], 10, 0)
    pooled = flood.contender("Rushgate", [good, good, good, bad], rate=100)
    assert (pooled.median, pooled.generator_limited) == (75, True)


def test_under_a_ceiling_the_best_baseline_is_the_lowest():
    row = Row("p99", "veth", "ms", DRIVERS, PEERS, target=at_most(1.5))
    assert [(row.ratio(each), row.meets_target(each)) for each in DRIVERS] == [
        (1.8, False), (1.2, True)]


def test_without_a_baseline_the_target_bounds_the_median():
    row = Row("Memory", "memory", "bytes", DRIVERS, others=PEERS, target=at_most(60))
    assert [row.meets_target(each) for each in DRIVERS] == [False, True]


def test_a_baseline_of_nothing_meets_no_target():
    row = Row("Proxied", "veth", "requests/s", DRIVERS, [Contender("nginx", [0])], [], at_least(1))
    assert describe_row(row)["met"] is False


def test_publishing_rewrites_only_the_figures(tmp_path):
    shutil.copy(DOCS / PAGE, tmp_path)
    publish(report_of(REFUSALS, RATES), tmp_path)
    first = (tmp_path / PAGE).read_text()
    assert ["Conversations refused", "186", "8,000,000", "0.8", "2.1", "8.4"] in cells(first)
    assert "not NIC figures" in first

    bars = ElementTree.parse(tmp_path / CHART).findall("{*}rect[@x]")
    assert [round(float(bar.get("width")) / float(bars[1].get("width")), 2) for bar in bars] == [
        0.5, 1, 1, 0.67, 0.56, 0.83]

    publish(report_of(REFUSALS), tmp_path)
    assert "Z80" in (tmp_path / PAGE).read_text() and "Proxied (veth)" not in (
        tmp_path / PAGE).read_text()
    publish(report_of(REFUSALS, RATES), tmp_path)
    assert (tmp_path / PAGE).read_text() == first


def test_a_failure_costs_only_its_own_rows_and_is_resumed(tmp_path, monkeypatch):
    def failing(plan):
        yield RATES
        raise LabError("a wrong reply")

    def results(*options, **measures):
        monkeypatch.setattr(command, "SECTIONS", {name: Section(name, measure)
                                                  for name, measure in measures.items()})
        monkeypatch.setattr("sys.argv", ["run", f"--json={tmp_path}/results.json", *options])
        command.main()

    def saved():
        sections = json.loads((tmp_path / "results.json").read_text())["sections"]
        return [(name, len(each["rows"]), each["error"]) for name, each in sections.items()]

    with pytest.raises(LabError, match="first failed"):
        results(first=failing, second=lambda plan: [REFUSALS])
    assert saved() == [("first", 1, "a wrong reply"), ("second", 1, None)]
    results("--resume", first=lambda plan: [RATES, RATES], second=failing)
    assert saved() == [("first", 2, None), ("second", 1, None)]
    with pytest.raises(LabError, match="other options"):
        results("--resume", "--rounds=9", first=failing)
    with pytest.raises(LabError, match="--publish needs every section"):
        results("--publish", "first", first=failing, second=failing)


def test_a_buyer_who_was_not_served_counts_in_the_percentiles():
    sample = flood.Sample([None, None, *(number / 1000 for number in range(1, 99))], 0, 0)
    assert (sample.served_percent, sample.percentile_ms(50), sample.percentile_ms(99)) == (
        98, 50, 1000)


REFUSING, PROXYING, _ = wrk.WORKS


@pytest.mark.parametrize("work, right, wrong", [
    (REFUSING, {"refusals": 900, "bytes": 100 * 150 + 900 * 120}, {"bytes": 123_004}),
    (REFUSING, {"refusals": 900, "bytes": 123_000}, {"refusals": 500, "bytes": 135_000}),
    (PROXYING, {"refusals": 0, "bytes": 120_000}, {"refusals": 1}),
    (PROXYING, {"refusals": 0, "bytes": 120_000}, {"failures": 1}),
])
def test_wrk_counts_that_hide_a_wrong_reply_are_an_error(work, right, wrong):
    counts = {"replies": 1000, "failures": 0, **right}
    wrk.check(work, counts, admitted_size=150, size=120)
    with pytest.raises(LabError, match="expected only"):
        wrk.check(work, counts | wrong, admitted_size=150, size=120)
