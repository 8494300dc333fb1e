"""Headless Chromium shops through the gateway."""

import base64
import hashlib
import json
from pathlib import Path

from lab.messages import response
from shop import ORDER, URL, allowance

ASSETS = range(1, 61)
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3

# The lab runs as root, where Chromium starts only without its sandbox.
CHROMIUM = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic",
            "--no-first-run", "--no-proxy-server", "--disable-background-networking",
            "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage"]


def greet_by_websocket(seen, connection):
    digest = hashlib.sha1((seen.header("Sec-WebSocket-Key") + WEBSOCKET_GUID).encode()).digest()
    headers = {"Connection": "Upgrade", "Upgrade": "websocket",
               "Sec-WebSocket-Accept": base64.b64encode(digest).decode()}
    connection.send(response(None, 101, headers) + b"\x81\x066 left")
    connection.read_to_end()


def publish_page(backend):
    page = Path(__file__).with_name("browser_page.html").read_text()
    for number in ASSETS:
        page += f'<script src="/{number}.js"></script><img src="/{number}.svg">'
        padding = " " * 1000 * number
        script = f"{padding}scriptsRun.push({number});"
        image = f'{padding}<svg xmlns="http://www.w3.org/2000/svg" width="{number}" height="1"/>'
        backend.reply(f"/{number}.js", response(script.encode()))
        backend.reply(f"/{number}.svg",
                      response(image.encode(), headers={"Content-Type": "image/svg+xml"}))
    # With these cookies, no later head fits one segment.
    backend.reply("/", response(page.encode(), headers=[
        ("Content-Type", "text/html"), ("Set-Cookie", f"history={'h' * 3000}"),
        ("Set-Cookie", "uid=shopper")]))


def test_chromium_loads_a_page_with_many_assets_and_posts_an_order(lab, backend, start_gateway):
    reports = []
    publish_page(backend)
    backend.on("/live", greet_by_websocket)
    backend.on("/report", lambda seen, connection: reports.append(json.loads(seen.body)))
    gateway = start_gateway([ORDER | {"limits": [allowance("user", 1)]}],
                            service={"user": "cookie:uid"})
    gateway.cli("soldout", 42)

    browser = lab.client.start("env", f"HOME={lab.directory}", f"TMPDIR={lab.directory}", *CHROMIUM,
                               f"--user-data-dir={lab.directory}/profile", URL)
    report, = browser.wait_until(lambda: reports, "the page's report")

    assert report == {
        "scripts": list(ASSETS), "imageWidths": list(ASSETS), "message": "6 left",
        "orders": [[410, '{"error":"sold_out"}'], [200, "ok"], [429, '{"error":"rate_limited"}']]}
    order, = (seen for seen in backend.requests if seen.target == "/order")
    assert json.loads(order.body) == {"note": "gift " * 1000, "sku": 7}
    assert len(set(backend.targets)) == len(backend.targets)
