"""Certificates and keys as an operator handles them: checked, renewed, and never given away."""

import base64
import os
import re
import shutil
import ssl
import time

import pytest
import yaml
from operating import kill_and_await_successor

from lab.gateway import program
from lab.messages import Connection, request
from lab.process import run
from lab.tls import Authority, connect, https_service

pytestmark = pytest.mark.driver("xdp")

METRICS_PORT = 9470


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def good(authority):
    return authority.issue()


@pytest.fixture
def check(tmp_path, good):
    """Runs `check` on files with these contents, and returns its complaint."""
    def complaint(chain=good.cert.read_bytes(), secret=good.key.read_bytes(), files=None, **keys):
        (tmp_path / "shop.pem").write_bytes(chain)
        (tmp_path / "shop.key").write_bytes(secret)
        certificate = {"cert": "shop.pem", "key": "shop.key", **(files or {})}
        (tmp_path / "shop.yaml").write_text(yaml.safe_dump({
            "ports": {"device": "nic", "addresses": "198.18.0.1/24"},
            "pools": {"name": "shop", "servers": "198.18.0.10:8080"},
            "services": {name: value for name, value in {
                "name": "shop", "listen": "198.18.0.1:443", "pool": "shop",
                "tls": {"certificates": [certificate]}, **keys}.items() if value is not None}}))
        done = run(program(), "check", "-c", tmp_path / "shop.yaml", check=False)
        assert done.returncode == bool(done.stderr)
        assert not done.stderr or re.search(r"shop\.yaml:\d+: services.*; ", done.stderr)
        assert good.key.read_text().splitlines()[1] not in done.stderr
        return done.stderr.replace(f"{tmp_path}/", "")
    return complaint


def test_check_takes_files_as_people_save_them(check, good):
    chain, key = good.cert.read_bytes(), good.key.read_bytes()
    older = run("openssl", "pkey", "-traditional", "-in", good.key).stdout.encode()
    assert check() == check(key + chain, chain + key) == check(secret=older) == ""
    assert check(b"Bag Attributes\n" + chain.rstrip(), key.rstrip()) == ""
    assert check(chain.rstrip() + key) == check(chain.replace(b"\n", b"\r")) == ""
    assert check(*(b"\xef\xbb\xbf" + each.replace(b"\n", b"\r\n") for each in (chain, key))) == ""


def test_no_certificate_of_an_untidy_chain_is_skipped(check, authority, good):
    own, expired = good.cert.read_bytes(), authority.issue(days=-1).cert.read_bytes()
    for chain in (own.rstrip() + expired, own + b"\n\xef\xbb\xbf" + expired,
                  own + b"  " + expired.replace(b"\n", b"\n  "),
                  own + expired.replace(b"\n", b"\r\r\n")):
        assert "certificate 3 of the chain in shop.pem expired on" in check(chain)


def test_check_names_what_is_wrong_with_a_certificate_or_key(check, authority, good):
    def of(certificate):
        return certificate.cert.read_bytes(), certificate.key.read_bytes()

    chain, key = of(good)
    own, issuer = re.findall(rb"(?s)-----BEGIN.*?END CERTIFICATE-----\n", chain)
    expired, expired_key = of(authority.issue(days=-1))
    locked = run("openssl", "pkey", "-in", good.key, "-aes128", "-passout", "pass:lab").stdout
    locked_of_old = run("openssl", "pkey", "-in", good.key, "-aes128", "-passout", "pass:lab",
                        "-traditional").stdout
    for complaint, expected in [
            (check(secret=expired_key), "shop.key does not match the certificate in shop.pem"),
            (check(expired, expired_key), "the certificate in shop.pem expired on"),
            (check(own + expired), "certificate 2 of the chain in shop.pem expired on"),
            (check(issuer + own), "put the server's own certificate first"),
            (check(chain[:-100]), "certificate 2 in shop.pem is damaged or cut short"),
            (check(key, chain), "shop.pem holds no certificate"),
            (check(good.der()), "shop.pem is binary; give a PEM file"),
            (check(chain.decode().encode("utf-16")), "shop.pem is UTF-16"),
            (check(secret=locked_of_old.encode()), "shop.key needs a passphrase"),
            (check(*of(authority.issue(kind="unusual"))), "a kind of key that clients do not take"),
            (check(secret=b""), "shop.key holds no private key"),
            (check(secret=locked.encode()), "shop.key needs a passphrase"),
            (check(*of(authority.issue(kind="weak"))), "key too small"),
            (check(files={"key": "lost.key"}), "cannot read lost.key: No such file"),
            (check(files={"cert": "."}), "Is a directory"),
            (check(files={"key": key.decode()}), "give the file's path"),
            (check(tls={"certificates": [good.config(), good.config()]}), "is listed twice"),
            (check(tls={"certificates": []}), "the list is empty")]:
        assert expected in complaint


def test_check_names_keys_that_contradict_each_other(check):
    assert check(tls=None, mode="tcp", limits={"per": "ip", "rate": "5/s"}) == ""
    for complaint, expected in [
            (check(mode="tcp"), '"tls" cannot apply'),
            (check(tls=None, mode="tcp", routes=[{"path": "/"}]), '"routes" cannot apply'),
            (check(tls=None, mode="tcp", limits={"per": "query:id", "rate": "5/s"}), "per: ip"),
            (check(tls=None, mode="tcp", trusted_proxies="198.19.0.0/24"), "proxy_protocol"),
            (check(proxy_protocol=True), "only mode: tcp sends"),
            (check(tls=None, listen_plain="198.18.0.1:80"), "every address is plain"),
            (check(listen_plain="198.18.0.1:443"), "listened on twice")]:
        assert expected in complaint


def shown(lab, authority):
    with connect(lab.client, authority.client_context()) as client:
        return client.socket.getpeercert(True)


def days_left(lab):
    with Connection.open(lab.gateway, "127.0.0.1", METRICS_PORT) as scraper:
        metrics = scraper.ask(request("/metrics")).body.decode()
    expiry, = re.findall(r'(?m)^rushgate_certificate_expiry_timestamp_seconds'
                         r'{service="shop",file="\S+\.pem"} (\d+)$', metrics)
    return round((int(expiry) - time.time()) / 86400)


def test_a_renewal_drops_no_connection_and_outlasts_either_process(lab, backend, start_gateway):
    authority = Authority(lab.directory)
    first, second = authority.issue(days=10), authority.issue(days=90)
    authority.directory.chmod(0o700)  # beyond the control plane's reach
    lab.directory.chmod(0o755)
    gateway = start_gateway(service=https_service(first),
                            control={"user": "nobody", "metrics": f"127.0.0.1:{METRICS_PORT}"})
    former, client = first.der(), connect(lab.client, authority.client_context())
    assert days_left(lab) == 10

    shutil.copy(second.cert, first.cert)
    assert "does not match" in gateway.cli("reload", check=False).stderr
    assert shown(lab, authority) == former
    shutil.copy(second.key, first.key)
    gateway.cli("reload")
    assert (shown(lab, authority), days_left(lab)) == (second.der(), 90)

    first.key.unlink()
    kill_and_await_successor(gateway, "controlplane")
    assert client.ask(request("/")).status == 200
    kill_and_await_successor(gateway, "dataplane")
    assert (shown(lab, authority), days_left(lab)) == (second.der(), 90)


def test_an_expired_certificate_stops_no_start_and_no_reload_that_keeps_it(lab, backend,
                                                                           start_gateway):
    authority = Authority(lab.directory)
    lapsed = authority.issue("old.example", days=-1)
    gateway = start_gateway(service=https_service(authority.issue(), lapsed))
    assert f"{lapsed.cert} expired on" in gateway.log
    with connect(lab.client, authority.client_context()) as client:
        assert client.ask(request("/")).status == 200
    assert "expired on" in gateway.cli("reload").stdout

    def replace_with(certificate):
        shutil.copy(certificate.cert, lapsed.cert)
        shutil.copy(certificate.key, lapsed.key)
        done = gateway.cli("reload", check=False)
        return done.returncode, "expired on" in done.stdout + done.stderr

    assert replace_with(authority.issue("old.example", days=-1)) == (1, True)
    assert replace_with(authority.issue("old.example")) == (0, False)


def test_no_key_reaches_a_log_a_capture_or_the_saved_state(lab, backend, start_gateway, authority,
                                                           good):
    described = run("openssl", "pkey", "-in", good.key, "-text", "-noout").stdout
    digits = re.search(r"(?s)priv:(.*)pub:", described)[1]
    secret = bytes.fromhex(digits.replace(":", ""))[-31:]
    gateway = start_gateway(service=https_service(good),
                            control={"verdict_log": {"file": "verdicts.jsonl"}})
    capture = lab.gateway.start(program(), "-s", gateway.socket, "capture",
                                lab.directory / "frames.pcapng")
    context = authority.client_context(ssl.TLSVersion.TLSv1_2)

    def is_captured():
        with connect(lab.client, context) as client:
            assert client.ask(request("/")).status == 200
        return good.der()[:200] in b"".join(map(read, lab.directory.glob("*.pcapng")))

    def read(path):
        return path.read_bytes() if path.is_file() else b""

    capture.wait_until(is_captured, "a handshake in the capture")
    gateway.cli("soldout", 42)
    gateway.cli("reload")
    reports = "".join(gateway.cli(command, "--json").stdout for command in ("status", "stats"))
    capture.stop()
    gateway.stop()

    written = b"".join(map(read, lab.directory.rglob("*"))) + reports.encode()
    assert os.listdir(lab.directory / "state")
    assert secret in base64.b64decode("".join(good.key.read_text().splitlines()[1:-1]))
    for form in secret, secret.hex().encode(), good.key.read_bytes().splitlines()[1]:
        assert form not in written
