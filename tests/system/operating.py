"""What the tests of the control plane share: a small sale, and ways to look at it."""

import os
import signal
from contextlib import contextmanager

from lab.addresses import GATEWAY, GATEWAY6, is_ipv6
from lab.messages import fetch
from lab.process import is_running, wait_until

SALE = {"routes": [{"name": "buy", "path": "/buy/{item}"}], "blacklist": {"action": "refuse"}}
ADMITTED, BLOCKED, SOLD_OUT = 200, 403, 410


def buy(lab, item="1", source=None):
    address = GATEWAY6 if source and is_ipv6(source) else GATEWAY
    return fetch(lab.client, f"/buy/{item}", source=source, address=address).status


def await_status(lab, status, item="1", source=None):
    """Gives up well before the periodic rescan could hide a missed notice from Redis."""
    wait_until(lambda: buy(lab, item, source) == status, f"status {status}", timeout_s=15)


def await_sync(gateway, in_sync=True):
    wait_until(lambda: gateway.status()["redis"]["in_sync"] == in_sync, f"in_sync: {in_sync}")


def await_warning(gateway, text):
    wait_until(lambda: any(text in warning for warning in gateway.status()["warnings"]), text)


def kill_and_await_successor(gateway, part):
    gateway.may_crash = True
    pid = gateway.status()[part]["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid), f"the {part} to end")
    gateway.wait_until_serving()
    assert gateway.status()[part]["pid"] != pid


@contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
