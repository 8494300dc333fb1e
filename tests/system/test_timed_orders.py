"""An order that is given for a time says when it ends."""

import time
from datetime import datetime

import pytest
from operating import SALE

from lab.addresses import crowd


@pytest.mark.driver("xdp")
def test_block_and_shed_say_until_when(start_gateway):
    gateway = start_gateway(**SALE)
    for order in ["block", crowd(1)], ["block", "--user", "ann"], ["shed", "buy", "50%"]:
        earliest = time.time() + 599
        until = gateway.cli(*order, "--for", "10m").stdout.partition(" until ")[2].strip()
        assert earliest <= datetime.fromisoformat(until).timestamp() <= time.time() + 601
