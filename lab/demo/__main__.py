"""Sets the sale up, runs it, and checks that every count agrees."""

import argparse
import asyncio
import shlex
import sys
from collections import Counter
from pathlib import Path

import yaml

from lab.addresses import BACKEND_PORT, GATEWAY
from lab.demo import crowd, shop
from lab.demo.report import Funnel, Progress
from lab.gateway import DRIVERS, Gateway, program, shop_config
from lab.network import Lab, remove_kept_lab
from lab.process import LabError
from lab.servers import Redis
from lab.tls import Authority, https_service

ITEM = "42"
STOCK = 100
RULES = Path(__file__).with_name("sale.yaml")


def open_shop(lab: Lab, authority: Authority | None = None) -> tuple[Redis, Gateway]:
    rules = yaml.safe_load(RULES.read_text())
    if authority:
        rules["services"][0] |= https_service(authority.issue())
    redis = Redis(lab).start()
    redis.call("SET", shop.stock_key(ITEM), STOCK)
    process = lab.backend.start(sys.executable, "-m", shop.__name__, redis.socket)
    process.wait_until(lambda: lab.backend.is_listening(BACKEND_PORT), "the shop")
    return redis, Gateway(lab, shop_config(lab, **rules)).start()


def run_sale(lab: Lab, redis: Redis, gateway: Gateway, authority: Authority | None) -> None:
    tls = authority.client_context() if authority else None
    attempts = crowd.plan(crowd.HTTPS_THINNING if tls else 1)
    kinds = Counter(attempt.kind for attempt in attempts)
    [port] = gateway.status()["dataplane"]["ports"]
    print(f"Rushgate serves {'HTTPS ' if tls else ''}on {port['device']}, "
          f"with the driver {port['driver']}.")
    print(f"On sale: {STOCK} items. In line: {kinds['buyers']:,} buyers, {crowd.BOTS} bots and "
          f"{kinds['blacklisted']:,} blacklisted addresses.")
    progress = Progress(len(attempts), STOCK)
    with lab.client.entered():
        tally = asyncio.run(crowd.rush(attempts, ITEM, progress.show, tls))
    progress.show(tally)

    funnel = Funnel(tally, gateway.stats(), int(redis.call("GET", shop.REQUESTS_KEY) or 0),
                    int(redis.call("GET", shop.ORDERS_KEY) or 0))
    funnel.show()
    if tls:
        print(f"TLS handshakes: {funnel.stats['events']['tls_handshakes_full']:,}. "
              "A dropped client costs none.")
    problems = funnel.discrepancies()
    left = int(redis.call("GET", shop.stock_key(ITEM)))
    if (funnel.shop_orders, left) != (STOCK, 0):
        problems.append(f"{funnel.shop_orders} of {STOCK} were sold, and {left} are left")
    if problems:
        raise LabError("the sale went wrong:\n  " + "\n  ".join(problems) + f"\n{gateway.log}")
    print(f"Sold {funnel.shop_orders} of {STOCK}. The shop saw {funnel.shop_requests:,} of "
          f"{tally.total():,} requests ({funnel.shop_requests / tally.total():.1%}).")


def print_commands(lab: Lab, redis: Redis, gateway: Gateway, authority: Authority | None) -> None:
    curl = f"sudo ip netns exec {lab.client.namespace} curl -i --noproxy '*'"
    curl_on_the_box = f"sudo ip netns exec {lab.gateway.namespace} curl -s --noproxy '*'"
    control = gateway.config["control"]
    site = f"--cacert {shlex.quote(str(authority.root))} https" if authority else "http"
    buy = f"{curl} -X POST -b uid=me {site}://{GATEWAY}/buy/{ITEM}"
    rushgate = shlex.join(["sudo", str(program()), "-s", str(gateway.socket)])
    redis_cli = shlex.join(["sudo", "redis-cli", "-s", str(redis.socket)])
    demo = shlex.quote(str(Path("scripts/demo.sh").resolve()))
    print(f"""
The lab is still running. Its rules are in {gateway.config_path}.

  # Too late: 410, {"after a handshake" if authority else "in one packet"}.
  {buy}

  # Restock, and buy twice: 201 from the shop, then 429 from Rushgate.
  {redis_cli} SET {shop.stock_key(ITEM)} 5
  {rushgate} restock {ITEM}
  {buy}
  {buy}

  # Ask why, and watch: q ends top. docs/observing.md has more.
  {rushgate} explain -X POST -b uid=me /buy/{ITEM}
  {rushgate} stats
  {rushgate} top

  # Read the metrics, and the last lines of the verdict log.
  {curl_on_the_box} http://{control["metrics"]}/metrics
  sudo tail {shlex.quote(str(lab.directory / control["verdict_log"]["file"]))}

  # Remove the lab.
  sudo {demo} --remove {lab.name}""")


def demonstrate(driver: str, https: bool, keep: bool) -> None:
    print("Starting Redis, the shop and Rushgate in a sealed lab ...", flush=True)
    with Lab(driver=driver) as lab:
        authority = Authority(lab.directory) if https else None
        redis, gateway = open_shop(lab, authority)
        run_sale(lab, redis, gateway, authority)
        if keep:
            print_commands(lab, redis, gateway, authority)
            lab.keep()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo.sh")
    parser.add_argument("--driver", choices=DRIVERS, default="dpdk")
    parser.add_argument("--https", action="store_true")
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("--remove", metavar="LAB")
    arguments = parser.parse_args()
    try:
        if arguments.remove is None:
            demonstrate(arguments.driver, arguments.https, arguments.keep)
        else:
            remove_kept_lab(arguments.remove)
    except LabError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. The lab is removed.", file=sys.stderr)
        return 130
    if not arguments.keep:
        print("The lab is removed.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
