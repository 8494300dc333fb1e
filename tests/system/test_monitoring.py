"""The dashboard and the alert rules in config/, against promtool and a real Prometheus."""

import asyncio
import json
import math
import re
from pathlib import Path

import pytest
import yaml

from lab.demo import crowd
from lab.demo.__main__ import ITEM, open_shop
from lab.process import run, wait_until
from lab.prometheus import Prometheus
from lab.tls import Authority

CONFIG = Path(__file__).parents[2] / "config"
RULE_TESTS = Path(__file__).with_name("alerts_test.yml")
DASHBOARD = json.loads((CONFIG / "grafana-dashboard.json").read_text())
ALERTS = {rule["alert"]: rule["expr"]
          for group in yaml.safe_load((CONFIG / "alerts.yml").read_text())["groups"]
          for rule in group["rules"]}


def dashboard_queries():
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$instance", ".*").replace("$__rate_interval", "5m")
            yield query, re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            metric, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            yield metric, [label]


def test_every_alert_has_a_test_that_passes():
    run("promtool", "test", "rules", RULE_TESTS)
    assert set(re.findall(r"alertname: (\w+)", RULE_TESTS.read_text())) == ALERTS.keys()


@pytest.mark.driver("dpdk")
def test_every_query_finds_data_when_prometheus_scrapes_the_demo(lab):
    prometheus = Prometheus(lab, CONFIG / "prometheus.yml").start()
    _, gateway = open_shop(lab, Authority(lab.directory))
    gateway.config_path.write_text(gateway.config_path.read_text().replace(
        "      rate: 25/s\n", "      rate: 25/s\n      scope: fleet\n"))
    gateway.cli("reload")
    wait_until(lambda: prometheus.query("rushgate_serving and rushgate_fleet_boxes"), "a scrape")
    with lab.client.entered():
        asyncio.run(crowd.rush(crowd.plan()[:1000], ITEM, lambda _: None))

    totals = "sum by (verdict) (rushgate_requests_total) > 0"
    wait_until(lambda: gateway.verdicts() == {labels["verdict"]: value for labels, value
                                              in prometheus.query(totals)}, "the same totals")
    for query, legend in dashboard_queries():
        found = prometheus.query(query)
        assert found, query
        for labels, value in found:
            assert math.isfinite(value) and labels.keys() >= set(legend), query
    for name, query in ALERTS.items():
        # With `bool`, a condition that does not hold gives 0. A wrong name still gives nothing.
        assert prometheus.query(re.sub(r" (>|==) ", r" \1 bool ", query)), name

    gateway.stop()
    wait_until(lambda: prometheus.query('ALERTS{alertname="RushgateDown"}'), "the alert")
