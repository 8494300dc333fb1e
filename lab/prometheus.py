"""A real Prometheus on the gateway host's loopback."""

import json
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Self
from urllib.parse import urlencode

import yaml

from lab.network import Lab
from lab.process import PATIENCE_S, LabError

ADDRESS, PORT = "127.0.0.1", 9090
PACE = {"scrape_interval": "1s", "evaluation_interval": "1s"}


class Prometheus:
    """Runs from the given configuration, but at a quicker pace."""

    def __init__(self, lab: Lab, config_path: Path) -> None:
        self.lab = lab
        config = yaml.safe_load(config_path.read_text())
        config["global"] = PACE
        config["rule_files"] = [str(config_path.parent / name) for name in config["rule_files"]]
        self.config_path = lab.write("prometheus.yml", yaml.safe_dump(config))

    def start(self) -> Self:
        process = self.lab.gateway.start(
            "prometheus", f"--config.file={self.config_path}",
            f"--storage.tsdb.path={self.lab.directory / 'prometheus'}",
            f"--web.listen-address={ADDRESS}:{PORT}")
        process.wait_until(lambda: self.lab.gateway.is_listening(PORT), "Prometheus")
        process.wait_until(lambda: self._get("/-/ready")[0] == 200, "Prometheus to be ready")
        return self

    def _get(self, path: str) -> tuple[int, str]:
        with self.lab.gateway.entered(), closing(HTTPConnection(ADDRESS, PORT, PATIENCE_S)) as api:
            api.request("GET", path)
            reply = api.getresponse()
            return reply.status, reply.read().decode()

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        """The labels and the present value of each series."""
        status, text = self._get("/api/v1/query?" + urlencode({"query": expression}))
        if status != 200:
            raise LabError(f"Prometheus refused {expression}: {text}")
        return [(series["metric"], float(series["value"][1]))
                for series in json.loads(text)["data"]["result"]]
