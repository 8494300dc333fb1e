"""`Expect: 100-continue`, which clients handle in different ways."""

from pathlib import Path

import pytest

from lab.messages import Connection, request
from shop import BUY, JSON, ORDER, URL, curl

EXPECT = {"Expect": "100-continue"}
URLS = [f"{URL}/buy/1", f"{URL}/buy/42", f"{URL}/stall"]
REPLIES = ["200 ok", '410 {"error":"sold_out"}', '504 {"error":"backend_timeout"}']


@pytest.fixture(autouse=True)
def sale(backend, start_gateway):
    backend.on("/stall", lambda seen, connection: None)
    start_gateway([BUY, ORDER], timeouts={"backend": "1s"}).cli("soldout", 42)


def test_the_body_is_asked_for_before_any_is_sent(lab, backend):
    for target, body, status in [("/buy/1", b'{"sku": 1}', 200), ("/order", b'{"sku": 1}', 200),
                                 ("/order", b'{"sku": 42}', 410)]:
        client = Connection.open(lab.client)
        client.send(request(target, JSON | EXPECT, body).removesuffix(body))
        assert client.read_response().status == 100
        client.send(body)
        assert client.read_response().status == status
    assert [seen.body for seen in backend.requests] == [b'{"sku": 1}'] * 2


def test_curl_reads_an_admission_a_refusal_and_a_timeout(lab):
    for url, reply in zip(URLS, REPLIES):
        # Longer than curl may run in all, so that it never sends the body unasked.
        output = curl(lab.client, "--header", "Expect: 100-continue", "--expect100-timeout", 60,
                      "--data", "x" * 5000, "--write-out", r"\n%{http_code}", url)
        assert " ".join(reversed(output.splitlines())) == reply


def test_java_reads_an_admission_a_refusal_and_a_timeout(lab):
    output = lab.client.run("java", Path(__file__).with_name("ExpectContinue.java"), *URLS).stdout
    assert output.splitlines() == REPLIES
