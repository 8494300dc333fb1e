"""The shop behind the gateway. `POST /buy/ITEM` sells one unit; Redis holds stock and tallies."""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from redis import Redis

from lab.addresses import BACKEND_PORT, BACKENDS

SCRIPT = Path(__file__).parents[2] / "config" / "deduct_stock.lua"
SOLD_OUT_KEY = "rushgate:soldout"
REQUESTS_KEY = "shop:requests"
ORDERS_KEY = "shop:orders"


def stock_key(item: str) -> str:
    return f"stock:{item}"


class Shop(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, redis_socket: str) -> None:
        super().__init__((BACKENDS[0], BACKEND_PORT), Checkout, bind_and_activate=False)
        # HTTPServer's own bind asks DNS for this host's name, and the lab has no DNS.
        self.socket.bind(self.server_address)
        self.server_activate()
        self.redis = Redis(unix_socket_path=redis_socket)
        self.deduct_stock = self.redis.register_script(SCRIPT.read_text())


class Checkout(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Shop

    def do_GET(self) -> None:
        self.server.redis.incr(REQUESTS_KEY)
        self.discard_body()
        self.answer(200, {"shop": "open", "client": self.headers["X-Forwarded-For"]})

    def do_POST(self) -> None:
        self.server.redis.incr(REQUESTS_KEY)
        self.discard_body()
        if match := re.fullmatch(r"/buy/(\d+)", self.path):
            self.sell(match[1])
        else:
            self.answer(404, {"error": "no such page"})

    def discard_body(self) -> None:
        """http.server would take whatever is left unread for the next request."""
        if "Transfer-Encoding" not in self.headers:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            self.rfile.read(size + len(b"\r\n"))
        while self.rfile.readline().strip():  # trailers
            pass

    def sell(self, item: str) -> None:
        left = self.server.deduct_stock(keys=[stock_key(item), SOLD_OUT_KEY], args=[item])
        if left < 0:
            self.answer(409, {"error": "none left"})
        else:
            self.answer(201, {"order": self.server.redis.incr(ORDERS_KEY), "left": left})

    def answer(self, status: int, content: dict[str, object]) -> None:
        body = json.dumps(content).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    Shop(redis_socket=sys.argv[1]).serve_forever()
