"""Rushgate as a host on its link: ARP, ping and the default route."""

import pytest

from lab.addresses import BACKEND_PORT, GATEWAY, REMOTE, endpoint
from lab.backend import Backend
from lab.messages import fetch


def test_it_answers_arp_and_ping_for_its_own_address_only(lab, start_gateway):
    start_gateway()
    for size in 0, 57, 1472:
        assert "1 received" in lab.client.run("ping", "-c1", "-W10", "-s", size, GATEWAY).stdout
    assert lab.gateway.mac in lab.client.ip(f"neighbour show {GATEWAY}")

    assert lab.client.run("ping", "-c1", "-W0.3", "198.18.0.77", check=False).returncode == 1
    assert "lladdr" not in lab.client.ip("neighbour show 198.18.0.77")


def test_a_shared_listen_address_is_served_but_gets_no_arp_answer(lab, backend, start_gateway):
    shared = "198.18.0.50"
    start_gateway(service={"listen": [endpoint(shared, 80)]})
    assert lab.client.run("ping", "-c1", "-W0.3", shared, check=False).returncode == 1
    assert "lladdr" not in lab.client.ip(f"neighbour show {shared}")

    lab.client.ip(f"route add {shared} via {GATEWAY}")
    assert fetch(lab.client, address=shared).status == 200


@pytest.mark.lab(router=True)
def test_a_client_beyond_the_router_is_served(lab, backend, start_gateway):
    start_gateway()
    lab.remote.run("ping", "-c1", "-W10", GATEWAY)
    assert fetch(lab.remote).status == 200
    assert backend.requests[0].header("X-Forwarded-For") == REMOTE


@pytest.mark.lab(router=True)
def test_a_backend_beyond_the_router_is_reached_by_the_default_route(lab, start_gateway):
    backend = Backend(lab, [REMOTE], host=lab.remote)
    start_gateway(servers=[endpoint(REMOTE, BACKEND_PORT)])
    assert fetch(lab.client).status == 200
    assert [visit.peer for visit in backend.visits] == [GATEWAY]
