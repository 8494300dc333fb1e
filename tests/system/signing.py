"""What a shop signs."""

import base64
import hmac
import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/tokens.md").read_text()
SECRET = b"correct horse battery staple"
FAR = 4102444800


class shop:
    """The manual's own code, which shares nothing with the gateway's."""

    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], code := {})
    signed_user, token = code["signed_user"], code["token"]


def jwt(claims, secret=SECRET, algorithm="HS256"):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")
    content = b".".join(encode(json.dumps(part).encode()) for part in ({"alg": algorithm}, claims))
    return (content + b"." + encode(hmac.digest(secret, content, "sha256"))).decode()
