"""The backend behind every server, and the requests that are sent for it."""

import os

from bench.section import Plan
from bench.tables import request_headers
from lab.network import Lab
from lab.servers import Nginx

ANSWER = b'{"reserved":true}'
DOWNLOAD = bytes(range(250)) * 16_000


def request(target: str) -> bytes:
    return "\r\n".join([f"GET {target} HTTP/1.1", *request_headers(), "", ""]).encode()


def start(lab: Lab, plan: Plan) -> None:
    """It shares the client's core, so it does as little as it can."""
    nginx = Nginx(lab, http="sendfile on; tcp_nopush on; server_tokens off;",
                  server=f"access_log off; location = /bag {{ return 200 '{ANSWER.decode()}'; }}")
    (nginx.root / "download").write_bytes(DOWNLOAD)
    os.sched_setaffinity(nginx.start().process.pid, {plan.generator_cpu})
    for host in lab.client, lab.backend:
        host.run("ethtool", "--offload", "eth0", "gro", "on")
