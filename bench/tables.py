"""The lists that every server is given. They come from the generator, whose clients match them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.section import Plan
from lab.gateway import program
from lab.network import Lab
from lab.process import run

# These match bench/load/crowd.h.
SOLD_OUT_ITEM, ON_SALE_ITEM, LIMITED_ITEM = "100000", "100001", "999999"
LEAST_ADDRESS_BITS = 8


@dataclass(frozen=True)
class Tables:
    blacklist: Path  # an address or a CIDR on each line; none overlap
    sold_out: Path  # an item on each line


@cache
def printed(what: str, address_bits: int) -> str:
    return run(program("rushgate-load"), address_bits, "print", what).stdout


@cache
def write_tables(lab: Lab, plan: Plan) -> Tables:
    return Tables(*(lab.write(f"{name}-{plan.address_bits}.txt", printed(name, plan.address_bits))
                    for name in ("blacklist", "sold_out")))


def request_headers() -> list[str]:
    """Those of the generator's 400-byte request, which is for /buy?sku=ITEM."""
    return printed("request", LEAST_ADDRESS_BITS).strip().splitlines()[1:]
