"""What many system tests say in the same words."""

import random
import re

from lab.addresses import GATEWAY
from lab.messages import request

URL = f"http://{GATEWAY}"

BUY = {"name": "buy", "path": "/buy/{item}"}
ORDER = {"name": "order", "path": "/order", "item": ["json:sku", "form:sku"]}
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def allowance(per, burst):
    """A limit that does not refill while a test runs."""
    return {"per": per, "rate": "1/h", "burst": burst}


def as_user(name):
    return {"Cookie": f"uid={name}"}


def noise(length):
    return random.Random(length).randbytes(length)


def request_of_size(head_bytes, target="/"):
    bare = len(request(target, {"X-Padding": ""}))
    return request(target, {"X-Padding": "p" * (head_bytes - bare)})


def curl(host, *arguments):
    return host.run("curl", "--disable", "--silent", "--show-error", "--noproxy", "*",
                    "--max-time", 30, *arguments).stdout


def ab(host, *arguments):
    """The counts in ab's report. It prints no line for some that are zero."""
    report = host.run("ab", "-q", *arguments).stdout
    counts = {name: int(count) for name, count in re.findall(r"(?m)^([\w -]+): +(\d+)$", report)}
    return {"Non-2xx responses": 0, **counts}
