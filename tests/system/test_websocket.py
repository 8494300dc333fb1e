"""An upgrade that the backend accepts becomes a tunnel."""

from concurrent.futures import ThreadPoolExecutor

from lab.addresses import GATEWAY
from lab.messages import Connection, fetch, request, response
from lab.process import wait_until
from shop import BUY, noise

SPELLINGS = [("Upgrade", "websocket"), ("keep-alive, Upgrade", "websocket"),
             ("upgrade", "WebSocket")]
SWITCH = response(None, 101, {"Connection": "Upgrade", "Upgrade": "websocket"})


def upgrade(target, connection="Upgrade", protocol="websocket"):
    return request(target, {"Connection": connection, "Upgrade": protocol,
                            "Sec-WebSocket-Key": "AAECAwQFBgcICQoLDA0ODw==",
                            "Sec-WebSocket-Version": "13"})


def greet_and_echo(seen, connection):
    connection.send(SWITCH + b"hello")
    while data := connection.socket.recv(65536):
        connection.send(data)
    connection.send(b"goodbye")
    connection.close()


def test_each_browsers_spelling_opens_a_tunnel_that_is_never_pooled(lab, backend, start_gateway):
    backend.on("/live", greet_and_echo)
    start_gateway()
    for spelling in SPELLINGS:
        client = Connection.open(lab.client)
        reply = client.ask(upgrade("/live", *spelling))
        assert reply.status == 101
        for message in reply, backend.requests[-1]:
            assert message.header("Connection").lower() == "upgrade"
            assert message.header("Upgrade").lower() == "websocket"
        assert client.read(5) == b"hello"
        with ThreadPoolExecutor() as writer:
            writer.submit(client.send, noise(1_000_000))
            assert client.read(1_000_000) == noise(1_000_000)
        client.finish()
        assert client.read_to_end() == b"goodbye"
    assert fetch(lab.client).body == b"ok"
    assert [len(visit.requests) for visit in backend.visits] == [1] * 4


def test_an_upgrade_that_the_backend_ignores_opens_no_way_past_the_judge(lab, backend,
                                                                         start_gateway):
    start_gateway([BUY]).cli("soldout", 42)
    assert Connection.open(lab.client).ask(upgrade("/buy/42")).status == 410
    client = Connection.open(lab.client)
    assert client.ask(upgrade("/plain") + request("/buy/42")).status == 200
    assert client.read_response().status == 410
    assert backend.targets == ["/plain"]


def test_a_switch_that_nobody_asked_for_is_a_backend_failure(lab, backend, start_gateway):
    backend.reply("/", SWITCH)
    start_gateway()
    assert fetch(lab.client).status == 502


def test_a_silent_tunnel_is_closed_at_both_ends(lab, backend, start_gateway):
    backend.on("/live", greet_and_echo)
    gateway = start_gateway(timeouts={"tunnel": "300ms"})
    assert Connection.open(lab.client).ask(upgrade("/live")).status == 101
    wait_until(lambda: not backend.visits[0].is_open, "the backend's end to close")
    wait_until(lambda: "ESTAB" not in lab.client.tcp_states(GATEWAY), "the client's end to close")
    assert gateway.stats()["gauges"]["buffers"] == 0
