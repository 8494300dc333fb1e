"""Real servers, each with its files in the lab's directory."""

import tempfile
from pathlib import Path
from typing import Self

from lab.addresses import BACKEND_PORT
from lab.host import Host
from lab.network import Lab
from lab.process import Argument, run


class Redis:
    """On the gateway host's loopback, and on a Unix socket that every host can reach."""

    def __init__(self, lab: Lab, *options: Argument, port: int = 6379) -> None:
        self.lab = lab
        self.options = options
        self.port = port
        self.url = f"redis://127.0.0.1:{port}/0"
        self.socket = lab.directory / f"redis-{port}.sock"

    def start(self) -> Self:
        self.process = self.lab.gateway.start(
            "redis-server", "--bind", "127.0.0.1", "--port", self.port, "--unixsocket", self.socket,
            "--dir", self.lab.directory, "--save", "", *self.options)
        self.process.wait_until(
            lambda: run("redis-cli", "-s", self.socket, "PING", check=False).stdout, "Redis")
        return self

    def stop(self) -> None:
        self.process.stop()

    def call(self, *command: Argument) -> str:
        return run("redis-cli", "-e", "-s", self.socket, *command).stdout.strip()


class Nginx:
    """Serves the files under `root`, and "ok" for any other path. PUT stores a file."""

    def __init__(self, lab: Lab, server: str = "", http: str = "", host: Host | None = None,
                 port: int = BACKEND_PORT) -> None:
        """`server` and `http` are further directives for those blocks."""
        self.host = host or lab.backend
        self.port = port
        self.directory = Path(tempfile.mkdtemp(prefix="nginx-", dir=lab.directory))
        self.root = self.directory / "root"
        self.root.mkdir()
        temporary_paths = " ".join(f"{module}_temp_path {module};" for module in
                                   ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.directory / "nginx.conf").write_text(f"""
            daemon off; master_process off; user root; pid nginx.pid; error_log stderr;
            events {{ worker_connections 8192; }}
            http {{
                include /etc/nginx/mime.types;
                {temporary_paths}
                log_format brief '$connection $server_addr $request_method $request_uri $status';
                access_log access.log brief;
                client_max_body_size 0; large_client_header_buffers 4 64k;
                keepalive_requests 1000000;
                {http}
                server {{
                    listen {port} backlog=4096; listen [::]:{port} backlog=4096;
                    root root;
                    log_not_found off;
                    location / {{ dav_methods PUT; try_files $uri @missing; }}
                    location @missing {{
                        if ($request_method != PUT) {{ return 200 "ok"; }}
                        dav_methods PUT;
                    }}
                    {server}
                }}
            }}""")

    def start(self) -> Self:
        self.process = self.host.start("nginx", "-e", "stderr", "-p", self.directory,
                                       "-c", "nginx.conf")
        self.process.wait_until(lambda: self.host.is_listening(self.port), "nginx")
        return self

    def stop(self) -> None:
        self.process.stop()

    def access_log(self) -> list[list[str]]:
        """Connection number, server address, method, target and status of each request."""
        return [line.split() for line in (self.directory / "access.log").read_text().splitlines()]
