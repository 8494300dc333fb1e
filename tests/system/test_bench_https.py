"""The benchmark's HTTPS section runs, and its own checks pass. Nothing is timed."""

from dataclasses import replace

from test_bench_peers import PLAN, measured

from bench import https, wrk


def test_every_server_shakes_hands_resumes_and_serves_in_a_flood(monkeypatch, long_run):
    if not long_run:
        monkeypatch.setattr(https, "DRIVERS", ["xdp"])
        monkeypatch.setattr(https, "PEERS", https.PEERS[-1:])
    monkeypatch.setattr(wrk, "PLACEMENTS", [True])
    monkeypatch.setattr(https, "REFUSALS", replace(https.REFUSALS, connections=4))
    monkeypatch.setattr(https, "FLOOD_MARGIN_S", 0.05)
    rows = list(https.measure(replace(PLAN, conversations=16, seconds=0.1)))
    expected = 4 if long_run else 2
    assert [len(measured([*row.subjects, *row.baselines])) for row in rows] == [expected] * 5
