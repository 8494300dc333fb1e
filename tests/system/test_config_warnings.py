"""`rushgate check` names keys that are each valid, and unlikely to be meant together."""

import pytest
import yaml

from lab.gateway import program
from lab.process import run
from lab.tls import Authority

STEP = {"step": "pay", "in": "header:St"}
APPROVED = {**STEP, "when": "header:X-Ok"}


def warnings_of(folder, route, *other_services, **service_keys):
    shop = {"name": "shop", "listen": "198.18.0.1:80", "pool": "shop",
            "routes": {"name": "page", "path": "/*", **route}, **service_keys}
    (folder / "secret").write_text("long enough not to be guessed")
    (folder / "gate.yaml").write_text(yaml.safe_dump({
        "ports": {"driver": "xdp", "device": "eth0", "addresses": "198.18.0.1/24"},
        "pools": {"name": "shop", "servers": "198.18.0.10:8080"},
        "secret_file": "secret", "services": [shop, *other_services]}))
    return run(program(), "check", "-c", folder / "gate.yaml").stderr.splitlines()


def test_an_approval_on_a_cached_page_would_be_everybodys(tmp_path):
    [warning] = warnings_of(tmp_path, {"cache": "1s", "token": {"issue": APPROVED}})
    assert "cache: token.issue.when" in warning and "every reader a token" in warning
    assert warnings_of(tmp_path, {"cache": "1s", "token": {"issue": STEP}}) == []
    assert warnings_of(tmp_path, {"token": {"issue": APPROVED}}) == []


@pytest.mark.parametrize("target", ["https", "https://{host}:8443"])
def test_a_redirect_needs_somewhere_to_lead(tmp_path, target):
    route = {"redirect": target}
    tls = {"certificates": Authority(tmp_path).issue().config()}
    other = {"name": "other", "listen": "198.18.0.1:443", "pool": "shop"}

    for others in [], [other]:
        [warning] = warnings_of(tmp_path, route, *others)
        assert 'route "page" of "shop" redirects to HTTPS, which nothing here serves' in warning
    assert warnings_of(tmp_path, route, tls=tls) == []
    assert warnings_of(tmp_path, route, trusted_proxies="198.19.0.0/24") == []
    assert warnings_of(tmp_path, route, {**other, "tls": tls}) == []
    assert warnings_of(tmp_path, route, {**other, "mode": "tcp"}) == []


def test_a_redirect_may_lead_to_another_host(tmp_path):
    assert warnings_of(tmp_path, {"redirect": "https://shop.example"}) == []
