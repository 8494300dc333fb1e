"""Behind a CDN or balancer, rules apply to the client that it speaks for."""

import pytest

from lab.addresses import CLIENT, CLIENT6, GATEWAY, crowd, crowd6
from lab.messages import Connection, fetch, request
from lab.servers import Nginx
from shop import BUY, allowance

BANNED = crowd(66)
RULES = {"trusted_proxies": [CLIENT, "203.0.113.0/24"], "limits": [allowance("ip", 1)]}
PROXY_PORT = 8000


@pytest.fixture
def start_behind_proxy(backend, start_gateway):
    def start(**service):
        return start_gateway([BUY], service=RULES | service, blacklist={"entries": [BANNED]})
    return start


def forwarded_for(*lines):
    return [("X-Forwarded-For", line) for line in lines]


def test_every_form_of_x_forwarded_for_is_one_client_with_one_bucket(lab, start_behind_proxy):
    start_behind_proxy()
    proxy = Connection.open(lab.client)
    for forms in ([["192.0.2.7"], ["192.0.2.7:4711"], ["::ffff:192.0.2.7"],
                   ["[::ffff:192.0.2.7]:80"], ["192.0.2.99, 192.0.2.7"], ["192.0.2.98,192.0.2.7"],
                   ["192.0.2.7 , 203.0.113.5"], ["192.0.2.97", "192.0.2.7"],
                   ["192.0.2.7", "203.0.113.5, 203.0.113.6"], ["unknown, 192.0.2.7"]],
                  [["2001:db8:7::1"], ["[2001:db8:7::1]"], ["[2001:DB8:7:0::1]:4711"],
                   ["2001:db8:7::2, 203.0.113.5"]]):
        statuses = [proxy.ask(request("/", forwarded_for(*lines))).status for lines in forms]
        assert statuses == [200] + [429] * (len(forms) - 1)
    assert proxy.ask(request("/", forwarded_for("192.0.2.99"))).status == 200


def test_only_a_trusted_proxy_is_believed(lab, backend, start_behind_proxy):
    start_behind_proxy()
    claims = forwarded_for("192.0.2.1") + [("X-Forwarded-Proto", "https")]
    assert fetch(lab.client, headers=claims, source=crowd(1)).status == 200
    assert fetch(lab.client, headers=forwarded_for("192.0.2.2"), source=crowd(1)).status == 429
    assert fetch(lab.client, headers=claims).status == 200
    assert [(seen.header("X-Forwarded-For"), seen.header("X-Forwarded-Proto"))
            for seen in backend.requests] == [(crowd(1), "http"), (f"192.0.2.1, {CLIENT}", "https")]


def test_the_operator_chooses_the_header(lab, start_behind_proxy):
    start_behind_proxy(client_from="header:CF-Connecting-IP")
    assert [fetch(lab.client, headers={"cf-connecting-ip": client, "X-Forwarded-For": decoy}).status
            for client, decoy in [(crowd(1), BANNED), (crowd(1), crowd(2)), (BANNED, crowd(3))]
            ] == [200, 429, 403]


def test_refusals_keep_nginxs_connection_open(lab, start_behind_proxy):
    gateway = start_behind_proxy()
    gateway.cli("soldout", 42)
    Nginx(lab, host=lab.client, port=PROXY_PORT,
          http=f"upstream origin {{ server {GATEWAY}; keepalive 4; }}",
          server="""location /buy/ {
              proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection "";
              proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
          }""").start()
    visits = [(crowd(1), 42), (BANNED, 1), (crowd(1), 1), (crowd(1), 1), (crowd(2), 1)]
    assert [fetch(lab.client, f"/buy/{item}", source=source, address=CLIENT, port=PROXY_PORT).status
            for source, item in visits] == [410, 403, 200, 429, 200]
    events = gateway.stats()["events"]
    assert (events["connections_opened"], events["door_refusals"]) == (1, 0)


@pytest.mark.parametrize("sending", ["send-proxy", "send-proxy-v2 proxy-v2-options crc32c"])
def test_haproxy_names_the_client_by_proxy_protocol(lab, backend, start_behind_proxy, sending):
    start_behind_proxy(client_from="proxy_protocol")
    haproxy = lab.client.start("haproxy", "-db", "-f", lab.write("haproxy.cfg", f"""
        global
            maxconn 100
        listen balancer
            bind {CLIENT}:{PROXY_PORT},[{CLIENT6}]:{PROXY_PORT}
            timeout connect 30s
            timeout client 30s
            timeout server 30s
            server rushgate {GATEWAY}:80 {sending}\n"""))
    haproxy.wait_until(lambda: lab.client.is_listening(PROXY_PORT), "HAProxy")

    for source, balancer, statuses in [(crowd(1), CLIENT, [200, 429]), (BANNED, CLIENT, [403, 403]),
                                       (crowd(1), CLIENT, [429, 429]),
                                       (crowd6(1), CLIENT6, [200, 429])]:
        client = Connection.open(lab.client, balancer, PROXY_PORT, source)
        assert [client.ask(request()).status for _ in statuses] == statuses, source
    assert [seen.header("X-Forwarded-For").split(", ")[0] for seen in backend.requests] == [
        crowd(1), crowd6(1)]


def test_only_a_trusted_proxy_may_and_must_send_a_proxy_header(lab, backend, start_behind_proxy):
    start_behind_proxy(client_from="proxy_protocol")
    header = f"PROXY TCP4 192.0.2.1 {GATEWAY} 4711 80\r\n".encode()
    assert Connection.open(lab.client, source=crowd(1)).ask(header + request()).status == 400
    assert fetch(lab.client).status == 400
    assert backend.requests == []

    assert fetch(lab.client, source=crowd(1)).status == 200
    in_pieces = Connection.open(lab.client)
    for byte in header:
        in_pieces.send(bytes([byte]))
    assert in_pieces.ask(request()).status == 200
