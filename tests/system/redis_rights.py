"""The ACL rules that the manual gives a gateway's Redis user."""

import re
from pathlib import Path


def documented_rights():
    manual = (Path(__file__).parents[2] / "docs" / "redis.md").read_text()
    return re.search(r"```\n(~rushgate:.*?)```", manual, re.S)[1].split()
