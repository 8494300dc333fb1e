"""Every test gets a lab of its own, and fails if Rushgate crashes in it or exits badly.

A test with a lab runs once on each driver, unless it is marked `pytest.mark.driver("xdp")` or
`pytest.mark.driver("dpdk")`.
Mark a test or a module `pytest.mark.lab(router=True, two_ports=True)` for a larger topology.
"""

import os
import shlex

import pytest

from lab.backend import Backend
from lab.gateway import DRIVERS, Gateway, port_configs, program, shop_config
from lab.network import Lab, interrupt_on_termination
from lab.process import LabError
from lab.servers import Nginx, Redis


def pytest_configure():
    interrupt_on_termination()


def pytest_generate_tests(metafunc):
    if "driver" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("driver")
        metafunc.parametrize("driver", marker.args if marker else DRIVERS)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a test that cannot run fails: {report.longrepr}"
    lab = item.funcargs.get("lab")
    if report.failed and lab:
        for log in sorted(lab.directory.glob("*.log")):
            report.sections.append((log.name, log.read_text(errors="replace")[-4000:]))
        for gateway in item.funcargs.get("gateways", []):
            report.sections.append(("rushgate stats", describe_counters(gateway)))


def describe_counters(gateway):
    try:
        stats = gateway.stats()
    except LabError as error:
        return str(error)
    return "\n".join(f"{group}: { {name: n for name, n in stats[group].items() if n} }"
                     for group in ("requests", "drops", "events", "gauges"))


@pytest.fixture
def lab(request, driver):
    marker = request.node.get_closest_marker("lab")
    with Lab(driver=driver, **(marker.kwargs if marker else {})) as built:
        yield built


@pytest.fixture
def gateways():
    """Those that start_gateway has started."""
    return []


@pytest.fixture
def start_gateway(lab, gateways):
    """Takes the arguments of shop_config, and returns a Gateway that is serving."""
    def start(routes=(), **changes):
        gateways.append(Gateway(lab, shop_config(lab, routes, **changes)))
        return gateways[-1].start()
    return start


@pytest.fixture
def refusal(lab, monkeypatch):
    """Runs a gateway that must not start, and returns its one line.

    `disguises` are mounted over the machine's own files, for this one run alone.
    """
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") +
                       ":allocator_may_return_null=1")

    def run(device=None, wrapper=(), disguises=None, **changes):
        if device:
            changes["ports"] = [{**port_configs(lab)[0], "device": device}]
        gateway = Gateway(lab, shop_config(lab, **changes))
        script = [["mount", "--bind", str(fake), real] for real, fake in (disguises or {}).items()]
        script.append(["exec", *wrapper, str(program()), "run", "-c", str(gateway.config_path)])
        done = lab.gateway.run("unshare", "--mount", "sh", "-ec",
                               "\n".join(map(shlex.join, script)), check=False, timeout_s=30)
        [line] = (done.stdout + done.stderr).splitlines()
        assert done.returncode == 1
        return line
    return run


@pytest.fixture
def backend(lab):
    return Backend(lab)


@pytest.fixture
def nginx(lab):
    return Nginx(lab).start()


@pytest.fixture
def redis(lab):
    return Redis(lab).start()


@pytest.fixture
def long_run():
    """Whether `scripts/test.sh --long` asked for more than the quick amounts."""
    return os.environ.get("RUSHGATE_LONG") == "1"
