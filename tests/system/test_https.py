"""Real clients buy, and are refused, over HTTPS."""

import base64
import hashlib
import json
import os
import re
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from lab.addresses import BACKEND_PORT, CLIENT, GATEWAY, GATEWAY6, crowd, crowd6
from lab.frames import ACK, SYN, Segment, ethernet, parse_segment
from lab.messages import Connection, fetch, request, response
from lab.process import PATIENCE_S, wait_until
from lab.tls import HTTPS_PORT, SHOP_NAME, Authority, connect, https_service, secure
from shop import BUY, allowance, as_user, curl, noise
from test_browser import CHROMIUM, greet_by_websocket
from test_wire_loss import PATIENT, retry_every_second

URL = f"https://{GATEWAY}"
VERSIONS = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
SOLD_OUT = '{"error":"sold_out"}'

one_driver = pytest.mark.driver("xdp")

PAGE = b"""<!doctype html><link rel="icon" href="data:,"><script>
const buy = item => fetch(`/buy/${item}`, {method: "POST"}).then(reply => reply.status);
new WebSocket(`wss://${location.host}/live`).onmessage = async event => fetch("/report",
    {method: "POST", body: JSON.stringify([event.data, await buy(1), await buy("gone")])});
</script>"""


@pytest.fixture
def authority(lab):
    return Authority(lab.directory)


@pytest.fixture
def start_shop(start_gateway, authority):
    """With the item "gone" sold out."""
    def start(*certificates, routes=(BUY,), service=None, tls=None, **changes):
        keys = https_service(*certificates or [authority.issue()], **tls or {}) | (service or {})
        gateway = start_gateway(routes, service=keys, **changes)
        gateway.cli("soldout", "gone")
        return gateway
    return start


def lcores(count):
    cpus = sorted(os.sched_getaffinity(0))
    return {"lcores": [cpus[n % len(cpus)] for n in range(count)]}


def tls_events(gateway):
    return {name.removeprefix("tls_"): count for name, count in gateway.stats()["events"].items()
            if name.startswith("tls_") and count}


def await_no_connections(gateway):
    def is_empty():
        gauges = gateway.stats()["gauges"]
        return gauges["connections"] == gauges["tls_sessions"] == gauges["buffers"] == 0
    wait_until(is_empty, "Rushgate to let every client go")


def s_client(lab, authority, *options, stdin="", check=True):
    done = lab.client.run("openssl", "s_client", "-connect", f"{GATEWAY}:{HTTPS_PORT}",
                          "-CAfile", authority.root, "-verify_return_error", *options,
                          stdin=stdin, check=check)
    return done.stdout + done.stderr


def shop_with_chromium(lab, backend, certificate):
    reports = []
    backend.reply("/", response(PAGE, headers={"Content-Type": "text/html"}))
    backend.on("/live", greet_by_websocket)
    backend.on("/report", lambda seen, connection: reports.append(json.loads(seen.body)))
    public_key = lab.client.run("openssl", "pkey", "-pubout", "-in", certificate.key).stdout
    pin = hashlib.sha256(base64.b64decode("".join(public_key.splitlines()[1:-1]))).digest()
    browser = lab.client.start(
        "env", f"HOME={lab.directory}", f"TMPDIR={lab.directory}", *CHROMIUM,
        f"--ignore-certificate-errors-spki-list={base64.b64encode(pin).decode()}",
        f"--user-data-dir={lab.directory}/profile", URL)
    report, = browser.wait_until(lambda: reports, "the page's report")
    browser.stop()
    return report


def wrk(lab, target):
    """How many requests were answered, and how many of those refused."""
    report = lab.client.run("wrk", "-t1", "-c4", "-d1s", "--timeout", "30s", URL + target).stdout
    assert "Socket errors" not in report
    refused = re.search(r"Non-2xx or 3xx responses: (\d+)", report)
    return int(re.search(r"(\d+) requests in", report)[1]), int(refused[1]) if refused else 0


def test_curl_s_client_wrk_and_chromium_buy_and_are_refused(lab, backend, start_shop, authority):
    percent = 3 if lab.driver == "xdp" else 0  # loss does not depend on the driver
    certificate = authority.issue()
    gateway = start_shop(certificate, timeouts=PATIENT)
    for host in lab.client, lab.backend:
        retry_every_second(host)

    with lab.losing(lab.gateway, percent):
        for version in "1.2", "1.3":
            assert curl(lab.client, "--cacert", authority.root, "--tls-max", version,
                        f"{URL}/buy/1", f"{URL}/buy/gone") == "ok" + SOLD_OUT
            both = request("/buy/1") + request("/buy/gone", {"Connection": "close"})
            said = s_client(lab, authority, f"-tls{version.replace('.', '_')}", "-ign_eof",
                            "-alpn", "h2,http/1.1", stdin=both.decode())
            assert re.findall(r"HTTP/1.1 (\d+)", said) == ["200", "410"]
            assert f"New, TLSv{version}" in said and "ALPN protocol: http/1.1" in said
            assert "closed\n" in said  # by close_notify
        bought, refused = wait_until(lambda: (counts := wrk(lab, "/buy/1"))[0] and counts, "wrk")
        assert refused == 0
        asked, refused = wait_until(lambda: (counts := wrk(lab, "/buy/gone"))[0] and counts, "wrk")
        assert refused == asked
        assert shop_with_chromium(lab, backend, certificate) == ["6 left", 200, 410]

    assert "/buy/gone" not in backend.targets
    assert {seen.header("X-Forwarded-Proto") for seen in backend.requests} == {"https"}
    assert not tls_events(gateway).keys() & {"handshakes_failed", "bad_records"}


def assert_echoes(lab, backend, start_shop, authority, length, percent):
    file = noise(length)
    backend.on("/echo", lambda seen, connection: connection.send(response(seen.body)))
    gateway = start_shop(timeouts=PATIENT)
    for host in lab.client, lab.backend:
        retry_every_second(host)

    def echo(version, address):
        with connect(lab.client, authority.client_context(version), address=address) as client:
            return client.ask(request("/echo", body=file)).body

    with lab.losing(lab.gateway, percent), ThreadPoolExecutor() as threads:
        assert [body == file for body in threads.map(echo, VERSIONS, (GATEWAY, GATEWAY6))] == [
            True, True]
    await_no_connections(gateway)


def test_ten_megabytes_pass_whole_each_way(lab, backend, start_shop, authority):
    assert_echoes(lab, backend, start_shop, authority, 10_000_000, percent=0)


@one_driver
def test_a_megabyte_passes_whole_each_way_under_loss(lab, backend, start_shop, authority):
    assert_echoes(lab, backend, start_shop, authority, 1_000_000, percent=3)


def client_hello(context, name):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(incoming, outgoing, server_hostname=name)
    with suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return client, incoming, outgoing


def test_a_client_hello_in_two_swapped_segments_gets_its_certificate(lab, start_shop, authority):
    named = authority.issue("sale.example")
    start_shop(authority.issue(), named)
    context = authority.client_context()
    context.set_alpn_protocols([*(letter * 250 for letter in "abcdef"), "http/1.1"])
    client, incoming, outgoing = client_hello(context, "sale.example")
    hello = outgoing.read()
    cut = hello.index(b"sale.example")
    cable = lab.client.raw_socket()
    stranger = "198.18.0.77"  # so that the client's kernel resets nothing

    def send(offset, payload, acknowledgment, flags=ACK):
        segment = Segment(stranger, 40000, GATEWAY, HTTPS_PORT, 1000 + offset, acknowledgment,
                          flags, payload, options=b"\x02\x04\x05\xb4" if flags == SYN else b"")
        cable.send(ethernet(lab.client.mac, lab.gateway.mac, segment.packet()))

    def receive():
        while not ((segment := parse_segment(cable.recv(2048))) and segment.source == GATEWAY):
            pass
        return segment

    send(-1, b"", 0, SYN)
    expected = receive().sequence + 1
    pieces = [(0, hello[:cut]), (cut, hello[cut:cut + 1400]), (cut + 1400, hello[cut + 1400:])]
    for offset, piece in reversed(pieces):
        send(offset, piece, expected)
    assert receive().acknowledgment == 1000 + cut
    for offset, piece in reversed(pieces[1:]):  # as a client sends again what was not acknowledged
        send(offset, piece, expected)
    while client.version() is None:
        if (segment := receive()).sequence == expected % 2**32:
            expected += incoming.write(segment.payload)
        with suppress(ssl.SSLWantReadError):
            client.do_handshake()
    assert len(hello) > 1800 and client.getpeercert(True) == named.der()

    sent = len(hello)
    for item, status in ("gone", b"410"), ("1", b"502"):  # no backend runs
        client.write(request(f"/buy/{item}"))
        send(sent, flight := outgoing.read(), expected)
        sent, reply = sent + len(flight), b""
        while not reply:
            if (segment := receive()).sequence == expected % 2**32:
                expected += incoming.write(segment.payload)
            with suppress(ssl.SSLWantReadError):
                reply = client.read()
        assert reply.split()[1] == status


@one_driver
def test_the_name_and_the_client_s_abilities_choose_the_certificate(lab, start_shop, authority):
    first, wild = authority.issue("first.example"), authority.issue("*.shop.example")
    exact, twin = (authority.issue("www.shop.example", kind=kind) for kind in ("ecdsa", "rsa"))
    start_shop(first, wild, exact, twin)

    def served(name, version=None, ciphers="DEFAULT"):
        context = authority.client_context(version)
        context.check_hostname = False
        context.set_ciphers(ciphers)
        with connect(lab.client, context, name) as client:
            assert client.ask(request("/buy/gone")).status == 410
            return client.socket.getpeercert(True)

    for version in VERSIONS:
        for name, certificate in [
                (None, first), ("other.example", first), ("shop.example", first),
                ("a.b.shop.example", first), ("m.shop.example", wild), ("M.Shop.Example", wild),
                ("www.shop.example", exact)]:
            assert served(name, version) == certificate.der(), name
    assert served("www.shop.example", VERSIONS[0], "ECDHE+aRSA") == twin.der()


@one_driver
def test_every_kind_of_key_serves_both_versions_and_a_retried_hello(lab, start_shop, authority):
    kinds = "rsa", "p384", "p521", "ed25519"
    start_shop(*(authority.issue(f"{kind}.example", kind=kind) for kind in kinds))
    closing = request("/buy/gone", {"Connection": "close"}).decode()
    for kind in kinds:
        for version, hellos in ("-tls1_2", 1), ("-tls1_3", 2):
            said = s_client(lab, authority, version, "-groups", "P-384:P-521:X25519", "-msg",
                            "-servername", f"{kind}.example", "-verify_hostname", f"{kind}.example",
                            "-ign_eof", stdin=closing)
            assert SOLD_OUT in said and said.count(", ClientHello") == hellos, (kind, version)


@one_driver
def test_redirects_cors_the_cache_and_the_queue_work_over_tls(lab, backend, start_shop, authority):
    page, origin = noise(100_000), {"Origin": "https://shop.example"}
    may_answer = threading.Event()

    def slowly(reply):
        return lambda seen, connection: may_answer.wait(PATIENCE_S) and connection.send(reply)

    backend.on("/sale", slowly(response(page)))
    gateway = start_shop(
        routes=[BUY | {"redirect": "https"}, {"path": "/sale", "cache": "1h"}],
        service={"cors": {"origins": [origin["Origin"]]}}, dataplane=lcores(2),
        pools=[{"name": "shop", "servers": [f"{lab.backends[0]}:{BACKEND_PORT}"],
                "max_in_flight": 1, "queue_timeout": "30s"}])
    assert fetch(lab.client, "/buy/1").header("Location").startswith("https://")

    *readers, buyer = (connect(lab.client, authority.client_context(), source=crowd(number))
                       for number in range(5))
    for reader in readers:
        reader.send(request("/sale"))
    wait_until(lambda: backend.requests, "the page's fetch")
    refusal = buyer.ask(request("/buy/gone", origin))
    assert refusal.status == 410
    assert refusal.header("Access-Control-Allow-Origin") == origin["Origin"]
    buyer.send(request("/buy/1"))
    wait_until(lambda: gateway.stats()["pools"]["shop"]["cap"]["queued"], "the order to queue")
    may_answer.set()

    assert [reader.read_response().body == page for reader in readers] == [True] * 4
    assert buyer.read_response().status == 200
    assert buyer.ask(request("/sale")).body == page
    assert backend.targets == ["/sale", "/buy/1"]


@one_driver
def test_handshakes_and_renewals_on_four_lcores_do_not_race(lab, backend, start_shop, authority,
                                                            monkeypatch):
    monkeypatch.setenv("RUSHGATE_PREFIX", os.environ["RUSHGATE_TSAN_PREFIX"])
    gateway = start_shop(dataplane=lcores(4))
    assert "libtsan" in Path(f"/proc/{gateway.status()['dataplane']['pid']}/maps").read_text()
    renewals = [authority.issue() for _ in range(2)]

    def shop(number):
        context, session = authority.client_context(VERSIONS[number % 2]), None
        for _ in range(10):
            with connect(lab.client, context, session=session) as client:
                assert client.ask(request("/buy/1")).status == 200
                session = client.socket.session

    with ThreadPoolExecutor() as threads:
        shoppers = threads.map(shop, range(4))
        for renewal in renewals:
            rewrite(gateway, renewal)
            gateway.cli("reload")
        list(shoppers)
    assert tls_events(gateway) == {"handshakes_full": 4, "handshakes_resumed": 36}
    gateway.stop()
    assert "ThreadSanitizer" not in gateway.log


@one_driver
def test_tickets_resume_on_every_lcore_and_after_a_reload(lab, start_shop, authority):
    gateway = start_shop(dataplane=lcores(4))
    for version in VERSIONS:
        context, session = authority.client_context(version), None
        for number in range(12):
            with connect(lab.client, context, source=crowd(number), session=session) as client:
                assert client.ask(request("/buy/gone")).status == 410
                assert client.socket.session_reused == (number > 0)
                session = client.socket.session
            if number == 6:
                rewrite(gateway, authority.issue())
                gateway.cli("reload")
    assert tls_events(gateway) == {"handshakes_full": 2, "handshakes_resumed": 22}


@one_driver
def test_ports_80_and_443_share_rules_and_buckets(lab, backend, start_shop, authority):
    start_shop(routes=[BUY | {"limits": [allowance("user", 2)]}], service={"user": "cookie:uid"})
    with connect(lab.client, authority.client_context(), source=crowd6(1),
                 address=GATEWAY6) as client:
        order = request("/buy/1", as_user("ann") | {"X-Forwarded-Proto": "gopher"})
        assert client.ask(order).status == 200
        assert fetch(lab.client, "/buy/1", as_user("ann")).status == 200
        assert client.ask(order).status == 429
        assert fetch(lab.client, "/buy/1", as_user("ann")).status == 429
    assert [(seen.header("X-Forwarded-Proto"), seen.header("X-Forwarded-For"))
            for seen in backend.requests] == [("https", crowd6(1)), ("http", CLIENT)]


@one_driver
def test_what_is_not_a_handshake_is_counted_and_closed(lab, backend, start_shop, authority):
    gateway = start_shop(timeouts={"request": "500ms"}, tls={"min_version": "1.3"})
    hello = client_hello(authority.client_context(), SHOP_NAME)[2].read()

    def opened(data):
        client = Connection.open(lab.client, port=HTTPS_PORT)
        client.send(data)
        return client

    plain = opened(request("/buy/1"))
    assert plain.read_response().body == b"This port speaks HTTPS.\n"
    assert plain.read_to_end() == b""
    with pytest.raises(ConnectionResetError):
        opened(bytes(100)).read_to_end()
    cut, silent, abandoned = opened(hello[:100]), opened(hello[:100]), opened(hello)
    cut.finish()
    assert cut.read_to_end() == silent.read_to_end() == b""
    assert abandoned.read_to_end().startswith(b"\x16\x03\x03")
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        connect(lab.client, authority.client_context(VERSIONS[0]))
    assert "no application protocol" in s_client(lab, authority, "-alpn", "h2", check=False)

    await_no_connections(gateway)
    assert tls_events(gateway) == {
        "plain_requests": 1, "handshakes_truncated": 3, "handshakes_failed": 3}
    assert backend.requests == []


@one_driver
def test_early_data_and_renegotiation_are_declined(lab, backend, start_shop, authority):
    start_shop()
    closing = request("/buy/gone", {"Connection": "close"}).decode()
    said = s_client(lab, authority, "-ign_eof", stdin=closing)
    assert said.count("Max Early Data: 0") == 1  # of the one ticket

    ordinary = lab.client.start("sh", "-c", f"(echo R; exec sleep 60) | openssl s_client -tls1_2 "
                                            f"-connect {GATEWAY}:{HTTPS_PORT}")
    wait_until(lambda: "no renegotiation" in ordinary.log, "the alert")


@one_driver
def test_admission_comes_before_any_cryptography(lab, start_shop, authority):
    gateway = start_shop(tls={"handshakes_per_address": {"rate": "1/h", "burst": 3}},
                         blacklist={"entries": [crowd(1)]}, allowlist={"entries": [crowd(2)]},
                         dataplane=lcores(2))
    context = authority.client_context()

    def is_served(source):
        with suppress(ConnectionResetError), connect(lab.client, context, source=source) as client:
            return client.ask(request("/buy/gone")).status == 410
        return False

    assert [is_served(crowd(3)) for _ in range(8)] == [True] * 3 + [False] * 5
    assert all(is_served(crowd(2)) for _ in range(5))
    blocked = lab.client.tcp_socket(GATEWAY, crowd(1))
    blocked.setblocking(False)
    blocked.connect_ex((GATEWAY, HTTPS_PORT))
    wait_until(lambda: gateway.stats()["drops"]["blacklisted"], "the SYN to be dropped")
    assert tls_events(gateway) == {"handshakes_full": 8, "handshakes_limited": 5}


@one_driver
def test_a_balancer_may_name_the_client_before_the_handshake(lab, backend, start_shop, authority):
    start_shop(service={"trusted_proxies": [CLIENT], "client_from": "proxy_protocol"},
               blacklist={"entries": [crowd(2)]})
    for source, status in (crowd(1), 200), (crowd(2), 403):
        relayed = Connection.open(lab.client, port=HTTPS_PORT)
        relayed.send(f"PROXY TCP4 {source} {GATEWAY} 1234 443\r\n".encode())
        with secure(relayed, authority.client_context()) as client:
            assert client.ask(request("/buy/1")).status == status
    assert [seen.header("X-Forwarded-For") for seen in backend.requests] == [crowd(1)]


def rewrite(gateway, certificate):
    """Puts it in place of the first certificate, as a renewal does."""
    files = gateway.config["services"][0]["tls"]["certificates"][0]
    for part, path in certificate.config().items():
        with open(path) as source, open(files[part], "w") as target:
            target.write(source.read())
