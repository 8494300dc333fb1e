"""The deployment page's way, on PCI NICs: the package, the script, doctor, the unit and a sale."""

import json

import pytest

from guest import E1000E, MACS, MANAGEMENT, PATIENCE_S, REDIS_ADDRESS, VIRTIO
from lab.addresses import BACKENDS, GATEWAY, GATEWAY6, ROUTER, endpoint, on_link
from lab.backend import Backend
from lab.gateway import merged, shop_config
from lab.messages import fetch, response
from lab.process import wait_until
from lab.sale import ROUTES

CONFIG = "/etc/rushgate/rushgate.yaml"
FILES_PORT = 8081
SETTINGS = """
    cat /proc/sys/vm/nr_hugepages /proc/irq/default_smp_affinity
    sed -n /hugetlbfs/p /proc/mounts
    readlink /sys/bus/pci/devices/*/driver
    systemctl cat irqbalance"""


def configure(lab, guest, port, lcores, **changes):
    config = shop_config(lab, [*ROUTES, {"name": "files", "path": "/file", "pool": "files"}])
    config["pools"].append({"name": "files", "servers": [endpoint(BACKENDS[1], FILES_PORT)]})
    guest.write(CONFIG, json.dumps(merged(config, {
        "dataplane": {"lcores": lcores, "hugepages": port.get("driver") != "xdp"},
        "ports": [{"addresses": [on_link(GATEWAY), on_link(GATEWAY6)], **port}],
        "control": {"socket": None, "state_dir": None, "user": "rushgate",
                    "metrics": "127.0.0.1:9470",
                    "verdict_log": {"file": "/var/log/rushgate/verdicts.jsonl"}},
        "redis": {"url": f"redis://{REDIS_ADDRESS}"}, **changes})))
    for host in lab.client, lab.backend:
        host.ip("neighbour flush dev eth0")  # each NIC has its own MAC


def report(guest, command):
    return json.loads(guest.attempt(f"rushgate {command} --json")[1])


def troubles(guest):
    return {finding["subject"] for finding in report(guest, f"doctor -c {CONFIG}")["findings"]
            if finding["level"] != "ok"} - {"time", "isolation", "clock source"}


def deploy(lab, guest, port, lcores, options="--hugepages 256"):
    """Returns the port's status. The script's other options are those that doctor gives."""
    configure(lab, guest, port, lcores)
    advised = report(guest, f"doctor -c {CONFIG}")["prepare"].removeprefix("rushgate-prepare apply")
    guest.write("/etc/rushgate/prepare.env", f'OPTIONS="{advised} {options}"\n')
    guest.run("systemctl start rushgate")
    guest.run("rushgate status")  # at once: systemd waited for the notification
    await_link(guest)
    return port_status(guest)


def patiently(probe, what):
    return wait_until(probe, what, PATIENCE_S / 2)


def port_status(guest):
    return report(guest, "status")["dataplane"]["ports"][0]


def await_link(guest):
    patiently(lambda: port_status(guest)["link_up"], "the link")


def unit(guest, name):
    return guest.run(f"systemctl show rushgate --value --property {name}")


def journal(guest):
    return guest.run("journalctl --sync; journalctl --unit rushgate --output cat")


@pytest.fixture(scope="module")
def files(lab):
    return Backend(lab, [BACKENDS[1]], port=FILES_PORT)


def assert_large_bodies_pass(lab, guest, files):
    body = bytes(range(251)) * 1200
    files.reply("/file", response(body))
    for address in GATEWAY, GATEWAY6:
        assert fetch(lab.client, "/file", body=body, address=address).body == body
        assert files.requests[-1].body == body
    drops = report(guest, "stats")["drops"]
    assert drops["bad_checksum"] == drops["unfinished_checksum"] == 0


def test_the_package_starts_nothing_and_its_unit_is_sound(guest):
    assert (unit(guest, "ActiveState"), unit(guest, "UnitFileState")) == ("inactive", "disabled")
    guest.run(f"rushgate check -c {CONFIG}")
    assert guest.run("systemd-analyze verify --man=no rushgate.service") == ""
    print(guest.run("systemd-analyze security --offline=true --threshold=45 rushgate.service"))


def test_the_script_prepares_a_real_kernel_and_gives_it_back(lab, guest, sale):
    management = guest.interface(MANAGEMENT)
    apply = f"rushgate-prepare apply --lcores 2 --hugepages 256 --vfio {guest.interface(E1000E)}"
    configure(lab, guest, {"device": E1000E}, [2])
    guest.run("systemctl stop dev-hugepages.mount")
    before = guest.run(SETTINGS)
    assert troubles(guest) == {"port", "hugepages", "irqs"}

    for option in f"--vfio {MANAGEMENT}", f"--nic {management}":
        exit_code, complaint = guest.attempt(f"{apply} {option}")
        assert exit_code == 1 and f"{management} carries the default route" in complaint
    guest.run(f"{apply} --dry-run")
    assert guest.run(SETTINGS) == before

    apply += f" --nic {management} --force"
    print(guest.run(apply))
    assert "nothing to change" in guest.run(apply)
    assert "Combined:\t1\n" in guest.run(f"ethtool -l {management}; echo .").split("Current")[1]
    guest.run("grep hugetlbfs /proc/mounts")

    patiently(lambda: "--banirq" in guest.attempt("ps -C irqbalance -o args=")[1], "irqbalance")
    guest.run("sleep 25")  # two of its rounds, the first of which places every IRQ anew
    assert troubles(guest) == set()

    print(guest.run("rushgate-prepare revert; udevadm settle"))
    assert guest.run(SETTINGS) == before
    assert "Combined:\t2" in guest.run(f"ethtool -l {management}").split("Current")[1]
    assert guest.interface(E1000E)


def test_a_sale_on_virtio_with_two_lcores_and_rss(lab, guest, sale, files):
    port = deploy(lab, guest, {"device": VIRTIO}, [1, 2])
    assert (port["driver"], port["queues"], port["rss"]) == ("net_virtio", 2, True)
    assert report(guest, "status")["dataplane"]["hugepages"]
    sale.hold()
    assert_large_bodies_pass(lab, guest, files)

    stats = report(guest, "stats")
    frames = [lcore["frames"] for lcore in stats["lcores"]]
    assert min(frames) > sum(frames) / 10
    # Only the neighbours' messages go round: the NIC's hash and ours agree.
    assert stats["events"]["frames_handed_over"] < sum(frames) / 20
    assert "stop Rushgate first" in guest.attempt("rushgate-prepare revert")[1]


def test_a_sale_on_e1000e_with_offloads_and_a_pulled_cable(lab, guest, sale, files):
    port = deploy(lab, guest, {"device": E1000E}, [2])
    assert (port["driver"], port["checksum_offload"]) == ("net_e1000_em", True)
    assert report(guest, "status")["dataplane"]["hugepages"]
    sale.hold()
    assert_large_bodies_pass(lab, guest, files)

    guest.set_link(E1000E, False)
    patiently(lambda: journal(guest).endswith(f"{E1000E} is down"), "the log")
    lab.client.ip(f"neighbour replace {GATEWAY} dev eth0 lladdr 02:00:00:00:99:99 nud stale")
    guest.set_link(E1000E, True)
    patiently(lambda: MACS[E1000E] in lab.client.ip(f"neighbour show {GATEWAY}"), "gratuitous ARP")
    assert journal(guest).endswith(f"{E1000E} is up")


def test_a_sale_on_xdp_under_the_same_unit(lab, guest, sale):
    interface = guest.interface(E1000E)
    guest.run(f"ip link set {interface} up")
    assert deploy(lab, guest, {"driver": "xdp", "device": interface}, [2], "")["driver"] == "xdp"
    sale.hold()
    guest.run(f"systemctl stop rushgate; ip link set {interface} down")


def test_bird_speaks_bgp_on_a_vfio_port(lab, guest, sale):
    """The router is the bridge itself, so virtio gets its segments with unfinished checksums."""
    def bird(own, own_number, peer, peer_number, routes=""):
        return f"""router id {own}; protocol device {{}} protocol static {{ ipv4; {routes} }}
            protocol kernel {{ ipv4 {{ export where source = RTS_BGP; }}; }}
            protocol bgp {{ local {own} as {own_number}; neighbor {peer} as {peer_number};
                            ipv4 {{ import all; export all; }}; }}"""

    deploy(lab, guest, {"device": VIRTIO, "tap": "rushgate0"}, [1, 2])
    assert "tx-checksumming: on" in lab.switch.run("ethtool", "--show-offload", "nic04").stdout
    lab.switch.ip(f"address add {on_link(ROUTER)} dev outside")
    router = lab.switch.start("bird", "-f", "-s", lab.directory / "bird.ctl", "-c",
                              lab.write("bird.conf", bird(ROUTER, 65002, GATEWAY, 65001)))
    guest.write("/root/bird.conf",
                bird(GATEWAY, 65001, ROUTER, 65002, "route 198.18.9.1/32 unreachable;"))
    guest.run("systemd-run --unit speaker bird -f -s /run/bird.ctl -c /root/bird.conf")
    patiently(lambda: f"198.18.9.1 via {GATEWAY}" in lab.switch.ip("route show"), "the route")
    guest.run("systemctl stop speaker")
    router.stop()


def test_the_unit_reloads_is_watched_and_goes_with_its_package(lab, guest, sale):
    def pid(part):
        return report(guest, "status").get(part, {}).get("pid")

    deploy(lab, guest, {"device": E1000E}, [2])
    assert guest.run(f"ps -o user= -p {pid('controlplane')}") == "rushgate"
    dataplane = pid("dataplane")

    configure(lab, guest, {"device": E1000E}, [2],
              blacklist={"entries": ["198.18.0.0/24"], "action": "refuse"})
    guest.run("systemctl reload rushgate")
    assert fetch(lab.client).status == 403
    guest.run(f"cp {CONFIG} /root/good; echo oops >>{CONFIG}")
    assert guest.attempt("systemctl reload rushgate")[0] != 0
    guest.run(f"cp /root/good {CONFIG}")

    # Traffic needs no control plane, so a stuck one must not cost it. The watchdog allows 10 s.
    stuck = pid("controlplane")
    guest.run(f"kill -STOP {stuck}; sleep 15; kill -CONT {stuck}")
    assert (pid("dataplane"), unit(guest, "NRestarts")) == (dataplane, "0")

    guest.run(f"kill -STOP {dataplane}")
    patiently(lambda: unit(guest, "NRestarts") == "1" and unit(guest, "ActiveState") == "active",
              "systemd to restart it")
    assert "Watchdog timeout" in journal(guest)
    await_link(guest)
    assert fetch(lab.client).status == 403

    dataplane = pid("dataplane")
    guest.run("dpkg --install /root/rushgate_*.deb 2>/dev/null")
    assert pid("dataplane") not in (None, dataplane), "an upgrade restarts it"
    guest.run("systemctl stop rushgate")
    assert unit(guest, "Result") == "success"
    guest.run("rushgate-prepare revert; systemctl start rushgate")  # which prepares the box again
    guest.run("dpkg --remove rushgate 2>/dev/null")
    assert unit(guest, "MainPID") == "0"
    guest.run("dpkg --install /root/rushgate_*.deb 2>/dev/null")
