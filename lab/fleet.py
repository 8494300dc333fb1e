"""Several gateways on one link, and the BGP that spreads a service address over them.

                                        +-- box1  198.18.0.21 --+
    remote --- router, with ECMP -------+-- box2  198.18.0.22 --+--- backend, Redis
               to 198.18.9.1            +-- ...                 +

The boxes run the example in config/bird/, and reach a lone Redis by its Unix socket.
"""

import copy
import json
import re
from pathlib import Path
from typing import Any, Sequence

from lab.addresses import ROUTER, ROUTER6, endpoint, is_ipv6, on_link
from lab.gateway import Gateway, Json, merged, port_configs, shop_config
from lab.network import Lab
from lab.servers import Redis, Sentinel, await_copy

EXAMPLE = Path(__file__).parents[1] / "config" / "bird"
SERVICE, SERVICE6 = "198.18.9.1", "2001:db8:9::1"
METRICS = "127.0.0.1:9470"


def start_watched_redis(lab: Lab) -> tuple[Redis, Redis, Sentinel]:
    """A master, its replica and a sentinel, on the backend's address."""
    site, address = copy.copy(lab), lab.backends[0]
    site.gateway = lab.backend
    options = ("--bind", address, "--protected-mode", "no", "--repl-diskless-sync-delay", 0)
    master = Redis(site, *options).start()
    replica = Redis(site, *options, "--replicaof", address, master.port, port=6380).start()
    await_copy(replica)
    sentinel = Sentinel(master)
    sentinel.config.write_text(sentinel.config.read_text().replace("127.0.0.1", address))
    sentinel.url = sentinel.url.replace("127.0.0.1", address)
    return master, replica, sentinel.start()


class Box:
    """One more gateway host. The service listens on its own address and on the shared ones."""

    def __init__(self, lab: Lab, number: int, redis: Redis, is_on_link: bool = False) -> None:
        """With `is_on_link` its kernel can reach the other hosts, for BGP or for Redis."""
        self.address, self.address6 = f"198.18.0.2{number}", f"2001:db8::2{number}"
        self.host = lab.add_host(f"box{number}")
        # The lab as this box sees it, in which it is the gateway.
        self.lab = copy.copy(lab)
        self.lab.gateway, self.lab.directory = self.host, lab.directory / self.host.name
        self._redis_url = redis.url if isinstance(redis, Sentinel) else f"unix://{redis.socket}"
        self._port: Json = {**port_configs(lab)[0],
                            "addresses": [on_link(self.address), on_link(self.address6)]}
        if is_on_link and lab.driver == "xdp":
            lab.plug(self.host, [self.address, self.address6])
            return
        lab.plug(self.host)
        # A real DPDK port is no interface of the host's. This one is, and must keep out of it.
        self.host.sysctl("net.ipv6.conf.eth0.disable_ipv6", 1)
        self.host.ip("link set eth0 arp off")
        if is_on_link:
            self._port["tap"] = "rushgate0"

    def configure(self, routes: Sequence[Json], **changes: Any) -> Gateway:
        listen = [endpoint(address, 80) for address in (self.address, SERVICE, SERVICE6)]
        return Gateway(self.lab, merged(shop_config(
            self.lab, routes, {"listen": listen}, ports=[self._port], control={"metrics": METRICS},
            redis={"url": self._redis_url, "stock_key": "stock:{item}"}), changes))

    def start(self, routes: Sequence[Json], wait: bool = True, **changes: Any) -> None:
        self.gateway = self.configure(routes, **changes).start(wait)

    def start_bird(self) -> None:
        text = (EXAMPLE / "bird.conf").read_text()
        for name, address in ("OWN4", self.address), ("OWN6", self.address6):
            text = re.sub(f"(?m)^define {name} = .*", f"define {name} = {address};", text)
        self.bird = self.host.start("bird", "-f", "-c", self.lab.write("bird.conf", text),
                                    "-s", self.lab.directory / "bird.ctl")

    def follow_healthz(self) -> None:
        self.follower = self.host.start(EXAMPLE / "follow-healthz.sh", f"http://{METRICS}/healthz",
                                        self.lab.directory / "bird.ctl")


class EcmpRouter:
    """The lab's router, which learns from the boxes and spreads connections by their ports."""

    def __init__(self, lab: Lab, boxes: Sequence[Box]) -> None:
        self.host = lab.router
        self._boxes = boxes
        sections = [f"router id {ROUTER}; log stderr all; protocol device {{}}",
                    'protocol bfd { interface "*" { interval 400 ms; multiplier 4; }; }']
        for family, own, peers in (("ipv4", ROUTER, [box.address for box in boxes]),
                                   ("ipv6", ROUTER6, [box.address6 for box in boxes])):
            self.host.sysctl(f"net.{family}.fib_multipath_hash_policy", 1)
            sections.append(f"protocol kernel {{ merge paths on; {family} {{ export all; }}; }}")
            sections += [f"""protocol bgp {{
                local {own} as 65000; neighbor {peer} as 65001;
                bfd on; passive on; error wait time 1, 1;
                {family} {{ import all; export none; }};
            }}""" for peer in peers]
        self.host.start("bird", "-f", "-c", lab.write("router.conf", "\n".join(sections)),
                        "-s", lab.directory / "router.ctl")

    def next_hops(self, service: str = SERVICE) -> set[Box]:
        listing = self.host.run("ip", "-json", "-6" if is_ipv6(service) else "-4", "route", "show",
                                service).stdout
        hops = {hop.get("gateway") for route in json.loads(listing)
                for hop in route.get("nexthops", [route])}
        return {box for box in self._boxes if hops & {box.address, box.address6}}
