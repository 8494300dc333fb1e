"""Real servers, each with its files in the lab's directory."""

import tempfile
from pathlib import Path
from typing import Self

from lab.addresses import BACKEND_PORT
from lab.host import Host
from lab.network import Lab
from lab.process import Argument, run, wait_until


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


def start_replica(master: Redis, port: int, *options: Argument) -> Redis:
    master.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    replica = Redis(master.lab, "--replicaof", "127.0.0.1", master.port, "--shutdown-timeout", 0,
                    "--repl-diskless-sync-delay", 0, "--dbfilename", f"{port}.rdb", *options,
                    port=port).start()
    await_copy(replica)
    return replica


def await_copy(replica: Redis) -> None:
    wait_until(lambda: "master_link_status:up" in replica.call("INFO", "replication"), "a copy")


class Sentinel(Redis):
    """Watches `master` under the name "shop", and needs no other's vote."""

    def __init__(self, master: Redis, *lines: str, port: int = 26379) -> None:
        super().__init__(master.lab, port=port)
        self.url = f"redis+sentinel://127.0.0.1:{port}/shop"
        self.config = self.lab.write(f"sentinel-{port}.conf", "\n".join([
            "bind 127.0.0.1", f"port {port}", f"unixsocket {self.socket}",
            f"dir {self.lab.directory}", f"sentinel monitor shop 127.0.0.1 {master.port} 1",
            *lines, ""]))

    def start(self) -> Self:
        self.process = self.lab.gateway.start("redis-server", self.config, "--sentinel")
        self.process.wait_until(self.socket.exists, "the sentinel")
        return self


class Cluster:
    """Masters that share the slots evenly, and spare nodes that have none."""

    SLOTS = 16384

    def __init__(self, lab: Lab, masters: int = 3, spares: int = 0) -> None:
        self.lab = lab
        self.nodes = [
            Redis(lab, "--cluster-enabled", "yes", "--cluster-config-file", f"nodes-{port}.conf",
                  "--cluster-node-timeout", 1500, "--cluster-allow-replica-migration", "no",
                  "--repl-diskless-sync-delay", 0, "--shutdown-timeout", 0,
                  "--dbfilename", f"{port}.rdb", port=port)
            for port in range(7000, 7000 + masters + spares)]
        self.masters, self.spares = self.nodes[:masters], self.nodes[masters:]
        self.url = "redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes)

    def start(self) -> Self:
        for number, node in enumerate(self.nodes):
            node.start().call("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            if node in self.masters:
                node.call("CLUSTER", "ADDSLOTSRANGE", number * self.SLOTS // len(self.masters),
                          (number + 1) * self.SLOTS // len(self.masters) - 1)
            for earlier in self.nodes[:number]:
                node.call("CLUSTER", "MEET", "127.0.0.1", earlier.port)
        for node in self.nodes:
            wait_until(lambda: "cluster_state:ok" in node.call("CLUSTER", "INFO"), "the cluster")
        return self

    def call(self, *command: Argument, through: Redis | None = None) -> str:
        port = (through or self.nodes[0]).port
        return self.lab.gateway.run("redis-cli", "-e", "-c", "-p", port, *command).stdout.strip()

    def slot_of(self, key: str) -> int:
        return int(self.nodes[0].call("CLUSTER", "KEYSLOT", key))

    def first_owner_of(self, key: str) -> Redis:
        return self.masters[((self.slot_of(key) + 1) * len(self.masters) - 1) // self.SLOTS]

    def replicate(self, spare: Redis, master: Redis) -> None:
        spare.call("CLUSTER", "REPLICATE", master.call("CLUSTER", "MYID"))
        await_copy(spare)

    def begin_move(self, slot: int, source: Redis, target: Redis) -> None:
        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.call("CLUSTER", "MYID"))
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target.call("CLUSTER", "MYID"))

    def move_keys(self, source: Redis, target: Redis, *keys: str) -> None:
        source.call("MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "KEYS", *keys)

    def end_move(self, slot: int, source: Redis, target: Redis) -> None:
        if keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, 1000).split():
            self.move_keys(source, target, *keys)
        for node in target, source:
            node.call("CLUSTER", "SETSLOT", slot, "NODE", target.call("CLUSTER", "MYID"))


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
