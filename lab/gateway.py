"""The installed Rushgate, run in the lab from a configuration given as a dict."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any, Self, Sequence

import yaml

from lab import addresses
from lab.addresses import endpoint, on_link
from lab.network import Lab
from lab.process import Argument, LabError, is_running, run

Json = dict[str, Any]

DRIVERS = ("dpdk", "xdp")

# The defaults suit a real sale, and take seconds to allocate.
SMALL_TABLES = {
    "blacklist_addresses": 50_000,
    "blacklist_cidrs": 4096,
    "allowlist_entries": 4096,
    "sold_out_items": 20_000,
    "buckets": 65_536,
    "refusals_per_second": 20_000,
    "admitted_connections_per_second": 2000,
    "connections": 4096,
    "unfinished_connections": 1024,
    "backend_connections": 1024,
    "cache_megabytes": 4,
    "buffer_megabytes": 16,
}


def program(name: str = "rushgate") -> Path:
    if "RUSHGATE_PREFIX" not in os.environ:
        raise LabError("set RUSHGATE_PREFIX to where Rushgate is installed, or use scripts/test.sh")
    path = Path(os.environ["RUSHGATE_PREFIX"], "bin", name).resolve()
    if not path.exists():
        raise LabError(f"{path} is not installed")
    return path


def merged(base: Json, changes: Json) -> Json:
    """Dicts merge at every depth, None removes a key, and any other value replaces."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict) and isinstance(base.get(key), dict):
            result[key] = merged(base[key], value)
        else:
            result[key] = value
    return result


def port_configs(lab: Lab, virtual_device: str | None = None) -> list[Json]:
    """For the lab's driver, or for one kind of DPDK device."""
    def device(number: int) -> Json:
        if lab.driver == "xdp" and not virtual_device:
            return {"driver": "xdp", "device": f"eth{number}"}
        return {"driver": "dpdk",
                "device": f"{virtual_device or 'net_af_xdp'}{number},iface=eth{number}"}

    owned = [(addresses.GATEWAY, addresses.GATEWAY6)]
    if lab.has_two_ports:
        owned.append((addresses.GATEWAY_INSIDE, addresses.GATEWAY_INSIDE6))
    ports: list[Json] = [{**device(number), "addresses": [on_link(address) for address in own]}
                         for number, own in enumerate(owned)]
    if lab.has_router:
        ports[0]["gateways"] = [addresses.ROUTER, addresses.ROUTER6]
    return ports


def xdp_port(lab: Lab, **keys: Any) -> list[Json]:
    """The first port alone, with further keys."""
    if keys.get("answer_syns") == "kernel":
        # Otherwise a veth loses what XDP sends back.
        lab.switch.run("ethtool", "--offload", "gateway-eth0", "gro", "on")
    return [{**port_configs(lab)[0], **keys}]


def shop_config(lab: Lab, routes: Sequence[Json] = (), service: Json | None = None,
                servers: Sequence[str] = (), **changes: Any) -> Json:
    """A service and a pool, both named "shop": port 80 in front of the first backend address.

    `service` is merged into the service, and any other argument into the top level.
    """
    shop = {"name": "shop", "pool": "shop",
            "listen": [endpoint(addresses.GATEWAY, 80), endpoint(addresses.GATEWAY6, 80)]}
    return merged({
        "dataplane": {"hugepages": False, "tables": SMALL_TABLES},
        "ports": port_configs(lab),
        "control": {"socket": str(lab.directory / "control.sock"),
                    "state_dir": str(lab.directory / "state")},
        "timeouts": {"stop": "1ms"},  # or a lab's end would wait for what a test left open
        "pools": [{"name": "shop", "servers": list(servers) or
                   [endpoint(lab.backends[0], addresses.BACKEND_PORT)]}],
        "services": [merged(shop, {"routes": list(routes) or None, **(service or {})})],
    }, changes)


class Gateway:
    """Stopping it, as the lab does at its end, is an error unless all went well until then.

    A test that ends a process on purpose sets `may_crash`.
    """

    def __init__(self, lab: Lab, config: Json) -> None:
        self.lab = lab
        self.config = config
        self.socket = Path(config["control"]["socket"])
        # Through JSON, so that a value used twice does not become a YAML alias.
        plain = json.loads(json.dumps(config, default=str))
        self.config_path = lab.write("rushgate.yaml", yaml.safe_dump(plain, sort_keys=False))
        self.may_crash = False
        self._pids: dict[str, int] = {}

    def start(self, wait: bool = True) -> Self:
        self.process = self.lab.gateway.start(program(), "run", "-c", self.config_path)
        self.lab.cleanup.callback(self.stop)
        if wait:
            self.wait_until_serving()
        return self

    def wait_until_serving(self) -> None:
        self.process.wait_until(lambda: self.cli("status", check=False).returncode == 0,
                                "`rushgate status` to succeed")
        status = self.status()
        self._pids = {part: status[part]["pid"] for part in ("dataplane", "controlplane")}

    def stop(self) -> None:
        watched, self._pids = self._pids, {}
        lost = [part for part, pid in watched.items() if not is_running(pid)]
        exit_code = self.process.stop()
        if watched and not self.may_crash and (lost or exit_code != 0):
            trouble = f"lost its {' and '.join(lost)}" if lost else f"exited {exit_code} on SIGTERM"
            raise LabError(f"Rushgate {trouble}:\n{self.log}")
        if watched and re.search("Sanitizer:|runtime error:", self.log):
            raise LabError(f"a sanitizer has a report:\n{self.log}")

    @property
    def log(self) -> str:
        return self.process.log

    def cli(self, *arguments: Argument, check: bool = True) -> subprocess.CompletedProcess[str]:
        return run(program(), "-s", self.socket, *arguments, check=check)

    def report(self, *arguments: Argument) -> Any:
        return json.loads(self.cli(*arguments, "--json").stdout)

    def status(self) -> Json:
        return dict(self.report("status"))

    def stats(self) -> Json:
        return dict(self.report("stats"))

    def verdicts(self) -> dict[str, int]:
        """Requests by verdict, without the zeros."""
        return {name: total for name, total in self.stats()["requests"].items() if total}
