"""Downloads over a long path: from nginx with the kernel's CUBIC, and through Rushgate from it."""

import select
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Iterator

from bench.section import Contender, Plan, Row, at_least
from lab.addresses import BACKEND_PORT, CLIENT, GATEWAY
from lab.cable import has_overflowed, lengthen
from lab.gateway import Gateway, shop_config
from lab.messages import Connection, request
from lab.network import Lab
from lab.process import LabError, wait_until
from lab.servers import Nginx

ROUND_TRIP_MS = 40
LINK_MEGABITS = 200
FILE_BYTES = 1 << 36  # sparse, and never read to its end
SAMPLE_STRETCH = 3  # a second is too few round trips to leave slow start behind
TARGET = at_least(0.8)


@dataclass(frozen=True)
class Weather:
    loss_percent: int
    downloads: int


# One lossy download is mostly luck. Together these still leave the link half empty.
WEATHERS = Weather(loss_percent=0, downloads=1), Weather(loss_percent=1, downloads=16)


def count_bytes(clients: list[Connection], seconds: float) -> int:
    deadline = time.monotonic() + seconds
    sockets = [client.socket for client in clients]
    scratch = bytearray(1 << 20)
    total = 0
    while (left_s := deadline - time.monotonic()) > 0:
        for ready in select.select(sockets, [], [], left_s)[0]:
            if not (length := ready.recv_into(scratch)):
                raise LabError("a download ended early")
            total += length
    return total


def megabits_each(lab: Lab, server: tuple[str, int], weather: Weather, seconds: float) -> float:
    """From the request on, so slow start counts."""
    with ExitStack() as cleanup:
        clients = [Connection.open(lab.client, *server) for _ in range(weather.downloads)]
        for client in clients:
            cleanup.callback(client.reset)
        with lab.losing(lab.client, weather.loss_percent):
            for client in clients:
                client.send(request("/large", {"Connection": "close"}))
            total = count_bytes(clients, seconds)
            check_cubic(lab)
    wait_until(lambda: not any("ESTAB" in lab.backend.tcp_states(peer)
                               for peer in (CLIENT, GATEWAY)), "the downloads to end")
    return total * 8 / 1e6 / seconds / weather.downloads


def check_cubic(lab: Lab) -> None:
    sockets = lab.backend.run("ss", "--no-header", "--oneline", "--tcp", "--info", "dst", CLIENT)
    if not all(" cubic " in line for line in sockets.stdout.splitlines()):
        raise LabError(f"nginx is not sending with CUBIC:\n{sockets.stdout}")


def start_servers(lab: Lab, plan: Plan) -> None:
    # By route, because a namespace may only default to what the machine allows.
    lab.backend.ip(f"route add {CLIENT} dev eth0 congctl cubic")
    nginx = Nginx(lab, http="sendfile on;").start()
    with (nginx.root / "large").open("wb") as file:
        file.truncate(FILE_BYTES)
    config = shop_config(lab)
    config["dataplane"] = {"lcores": [plan.server_cpu], "hugepages": False}
    Gateway(lab, config).start()


def measure(plan: Plan) -> Iterator[Row]:
    with Lab() as lab:
        lengthen(lab, lab.client, ROUND_TRIP_MS, LINK_MEGABITS)
        start_servers(lab, plan)
        servers = (GATEWAY, 80), (lab.backends[0], BACKEND_PORT)
        for weather in WEATHERS:
            ours, theirs = zip(*([megabits_each(lab, server, weather, SAMPLE_STRETCH * plan.seconds)
                                  for server in servers] for _ in range(plan.rounds)))
            is_limited = not has_overflowed(lab, lab.client)
            yield Row(f"Download at {ROUND_TRIP_MS} ms and {weather.loss_percent}% loss,"
                      f" on a link of {LINK_MEGABITS} Mbit/s", "veth", "Mbit/s",
                      [Contender("Rushgate", ours, generator_limited=is_limited)],
                      [Contender("nginx with CUBIC", theirs, generator_limited=is_limited)],
                      target=TARGET)
