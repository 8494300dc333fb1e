"""`rushgate replay` and files as they come: imperfect, of other servers, or no captures at all."""

import json
import random
import shlex

import pytest
from shop import BUY, allowance
from staging import CLIENT_HELLO, LINKS, Report, Stage, pcapng_section
from test_recordings import generate

from lab.addresses import GATEWAY, crowd, crowd6
from lab.frames import ACK, RST, SYN
from lab.gateway import program
from lab.messages import request
from lab.process import run
from lab.traffic.kinds import SOLD_OUT_ITEM
from lab.traffic.recording import pcap_header, pcap_record

WIRELESS = 105


@pytest.fixture
def stage(tmp_path):
    staged = Stage(tmp_path)
    staged.configure([BUY])
    return staged


def mixed_pcapng(stage):
    """Two sections of opposite byte order, where each request has an interface of its own."""
    def section(byte_order, client, server, resolution, ticks):
        frames = []
        for interface, (_, wrap) in enumerate(LINKS.values()):
            stage.packets.clear()
            stage.ask(0, request(f"/buy/{interface}"), client=client, server=server)
            frames += [(interface, ticks, wrap(packet)) for _, packet in stage.packets]
        interfaces = [(link, resolution) for link, _ in LINKS.values()] + [(WIRELESS, resolution)]
        return pcapng_section(byte_order, interfaces, [*frames, (len(LINKS), ticks, bytes(50))])

    return (section("<", crowd(1), GATEWAY, 9, 1_800_000_000 * 10**9) +
            section(">", crowd6(1), "2001:db8::1", 0x80 | 10, 1_800_000_002 * 2**10))


def test_a_pcapng_may_mix_link_types_clocks_and_byte_orders(stage):
    path = stage.write("mixed.pcapng", mixed_pcapng(stage))
    report = stage.replay("--soldout", 1, "--server", 80, path=path)
    assert report.verdicts == {"admitted": 2 * len(LINKS) - 2, "sold_out": 2}
    assert (report.not_played, report.warnings) == ({"other_frames": 2}, [])
    assert (report.json["replay"]["began"], report.json["replay"]["duration_ns"]) == (
        "2027-01-15T08:00:00Z", 2 * 10**9)


@pytest.mark.parametrize("offset, complaint", [
    (-85, "two lengths differ"), (-80, "impossible length"), (-76, "not described"),
    (-64, "too short"), (None, "cut off")])
def test_a_damaged_pcapng_is_played_up_to_the_damage(stage, offset, complaint):
    content = bytearray(mixed_pcapng(stage))
    if offset:
        content[offset] ^= 0x7F
    report = stage.replay("--server", 80, path=stage.write("bad", content[:None if offset else -1]))
    assert report.verdicts == {"admitted": 2 * len(LINKS)} and complaint in report.warnings[0]


def test_segments_in_any_order_and_repeated_are_played_once(stage):
    dice = random.Random(1)
    stream = request("/buy/1") + request("/buy/2", body=bytes(100)) + request("/buy/1")
    for number in range(200):
        talk = stage.talk(crowd(number)).open().open(dice.random())
        first = talk.next.sequence
        for _ in range(3):
            cuts = [0, *sorted(dice.sample(range(1, len(stream)), 4)), len(stream)]
            talk.next.sequence = first
            for start, end in zip(cuts, cuts[1:]):
                stage.record(dice.random(), talk.write(stream[start:end]))
        talk.close(dice.random())
    report = stage.replay("--soldout", 1)
    assert (report.verdicts, report.not_played) == ({"admitted": 200, "sold_out": 400}, {})
    assert report.played["connections"] == 200


def test_a_reused_port_is_a_new_connection_even_if_its_syn_was_missed(stage):
    for number in range(3):
        talk = stage.talk(client_port=5000)
        talk.next.sequence = [100, 110, 2**30][number]
        (talk.open(number) if number < 2 else talk).say(number, request()).close(number)
    assert stage.replay().verdicts == {"admitted": 3}


def test_a_connection_is_joined_at_its_next_request(stage):
    stage.talk().say(0, b"end of a body").say(1, request()).say(2, request()).close(3)
    report = stage.replay()
    assert (report.verdicts, report.played["joined_connections"]) == ({"admitted": 2}, 1)
    assert report.not_played == {"stray_bytes": 13}


def test_a_request_that_the_recorded_server_never_took_up_is_not_played(stage):
    def accepted(sequence):
        return stage.talk().open().acknowledge(0, SYN | ACK, sequence)

    accepted(0).say(0, request("/buy/1"))
    accepted(7).say(0, request("/buy/1")).acknowledge(0.1)
    stage.talk().say(0, request("/buy/1")).acknowledge(0.1)
    accepted(7).say(0, request("/buy/2"))
    stage.talk().say(0, request("/buy/2")).acknowledge(0, RST | ACK)
    stage.talk().say(0, request("/buy/2"))
    report = stage.replay("--soldout", 2)
    assert (report.verdicts, report.not_played) == ({"admitted": 3}, {"unproven_connections": 3})


def test_memory_bounds_the_bytes_that_wait_but_not_those_that_pass(stage):
    talk = stage.talk().open()
    for second in range(40):
        talk.say(second, request(body=bytes(50_000)))
    report = stage.replay("--memory", "1M")
    assert (report.verdicts, report.warnings) == ({"admitted": 40}, [])
    report = stage.replay("--memory", "1M", "--backend-delay", "10s")
    assert report.verdicts["admitted"] < 30 and "--memory" in report.warnings[0]


@pytest.mark.parametrize("has_server_side", [False, True])
def test_a_request_with_a_gap_is_reported_and_not_invalid(stage, has_server_side):
    stage.configure([{**BUY, "limits": {"per": "ip", "rate": "1/3s", "burst": 1}}])
    talk = stage.talk().open().say(0, request("/buy/1")).say(0.1, request("/buy/1")[:20])
    talk.write(request("/buy/1")[20:])
    talk.say(1, request("/buy/1"))
    if has_server_side:
        talk.acknowledge(1)
    stage.ask(10, request())
    report = stage.replay()
    # Without the server's ACK the gap must wait for a retransmission, and the limit refills.
    assert report.verdicts == ({"admitted": 2, "rate_limited": 1} if has_server_side else
                               {"admitted": 3})
    assert report.not_played == {"cut_requests": 1}


def test_a_short_snapshot_length_is_named(stage):
    talk = stage.talk().open().say(0, request("/buy/1"))
    talk.say(1, request("/buy/1", {"Cookie": "x" * 200}))
    talk.say(2, request("/buy/2", body=bytes(500))).say(3, request("/buy/1")).close(4)
    path = stage.save(snaplen=200)
    report = stage.replay("--soldout", 1, path=path)
    assert report.verdicts == {"sold_out": 2, "admitted": 1}
    assert report.not_played == {"cut_requests": 2, "truncated_frames": 2}
    assert "-s 0" in stage.run(path=path).stdout


def test_a_file_that_is_cut_off_is_played_as_far_as_it_goes(stage):
    stage.talk().open().say(0, request()).say(1, request()[:10]).say(2, request()[10:])
    path = stage.write("cut.pcap", stage.save().read_bytes()[:-5])
    report = stage.replay(path=path)
    assert (report.verdicts, report.not_played) == ({"admitted": 1}, {"cut_requests": 1})
    assert "past frame 3" in report.warnings[0] and "past frame 3" in stage.run(path=path).stderr


def test_files_that_were_joined_out_of_order_are_named(stage):
    stage.ask(100, request())
    later = stage.save().read_bytes()
    stage.packets.clear()
    stage.ask(0, request())
    report = stage.replay(path=stage.write("joined.pcap", later + stage.save().read_bytes()[24:]))
    assert (report.verdicts, report.not_played) == ({"admitted": 2}, {"late_frames": 3})


def test_the_busiest_port_is_played_unless_the_operator_chooses(stage):
    api = {"name": "api", "pool": "shop", "listen": f"{GATEWAY}:81"}
    stage.configure(services=[{**api, "name": "shop", "listen": f"{GATEWAY}:80"}, api])
    stage.ask(0, request(), server="198.18.5.5", port=9000)
    for server in "198.18.5.5", "198.18.5.6":
        stage.ask(0, request(), server=server, port=8000)
    stage.ask(0, CLIENT_HELLO, server="198.18.5.5", port=443)
    stage.ask(0, b"*1\r\n$4\r\nPING\r\n", server="198.18.5.5", port=6379)

    report = stage.replay()
    assert report.servers == {"198.18.5.5:8000": "shop", "198.18.5.6:8000": "shop",
                              "198.18.5.5:9000": None, "198.18.5.5:443": None}
    assert (report.verdicts, report.not_played) == ({"admitted": 2}, {"foreign_frames": 9})
    text = stage.run().stdout
    assert "198.18.5.5:9000 is not played" in text and "443 is not played: it speaks TLS" in text

    chosen = stage.replay("--server", "9000=api", "--server", "198.18.5.6:8000")
    assert [each["requests"]["admitted"] for each in chosen.json["services"].values()] == [1, 1]

    stage.ask(0, request(), server="198.18.5.5", port=81)
    assert {*stage.replay().servers.values()} == {None, "api"}


def test_tls_is_counted_and_not_judged(stage):
    stage.talk().open().say(0, CLIENT_HELLO).say(1, b"\x17\x03\x03 and so on").close(2)
    report = stage.replay()
    assert (report.verdicts, report.not_played) == ({}, {"encrypted_connections": 1})


def test_a_capture_can_come_through_a_pipe(stage):
    stage.ask(0, request())
    command = shlex.join(map(str, [program(), "replay", "--json", "-c", stage.config_path, "-"]))
    done = run("sh", "-c", f"cat {shlex.quote(str(stage.save()))} | {command}")
    assert Report(done.stdout).verdicts == {"admitted": 1}


def test_damage_anywhere_ends_in_a_report_or_an_error(stage):
    stage.configure([{**BUY, "limits": allowance("ip", 2)}])
    for number in range(100):
        talk = stage.talk(crowd(number % 9)).open(number)
        talk.say(number, request("/buy/1", body=b"abc") * 2).say(number, request()).close(number)
    dice, packets = random.Random(1), stage.packets
    stage.packets = []
    for at_s, packet in packets * 8:
        damaged = bytearray(packet)
        damaged[dice.randrange(len(packet))] ^= 1 << dice.randrange(8)
        stage.packets.append((at_s + dice.random() * 3, bytes(damaged)))
    assert stage.replay().verdicts.keys() == {"admitted", "rate_limited", "invalid"}


def test_the_generators_recordings_count_as_on_a_live_port(stage):
    generate(stage.directory, "--count", 100)
    stage.config_path = stage.directory / "rushgate.yaml"
    stage.config_path.write_text(stage.config_path.read_text().replace(
        "dataplane:", "dataplane:\n  tables: {refusals_per_second: 1000, buckets: 1000}"))
    for name in "mixed_sale", "syn_flood":
        report = stage.replay("--soldout", SOLD_OUT_ITEM, path=stage.directory / f"{name}.pcap")
        for group, counts in json.loads((stage.directory / f"{name}.json").read_text()).items():
            assert counts.items() <= report.json[group].items()


@pytest.mark.parametrize("content, complaint", [
    (b"\x1f\x8b\x08" + bytes(100), "uncompressed"),
    (pcap_header(WIRELESS), "link type is 802.11"),
    (pcap_header() + pcap_record(0, bytes(60)), "holds no client"),
])
def test_a_file_with_nothing_to_play_is_an_error(stage, content, complaint):
    done = stage.run(path=stage.write("bad.pcap", content), check=False)
    assert done.returncode == 1 and complaint in done.stderr and "bad.pcap" in done.stderr


@pytest.mark.parametrize("content, complaint", [
    (b"soldout 1\r\n\r\nsold 2", 'state.txt:3: "sold" is unknown'),
    (b"stock 1 -5", "state.txt:1: write it as `stock ITEM UNITS`"),
    (b"soldout " + b"1" * 256, "255 bytes"),
    (b"at noon soldout 1", "like `at 30s soldout 42`"),
    (b'soldout "1', "a quote is left open"),
    ("soldout 1".encode("utf-16"), "UTF-16"),
])
def test_a_bad_state_file_is_refused_by_its_line(stage, content, complaint):
    done = stage.run("--json", "--state", stage.write("state.txt", content), check=False)
    assert done.returncode == 1 and complaint in json.loads(done.stdout)["error"]


@pytest.mark.parametrize("option, value, status", [
    ("--server", "shop", 2), ("--server", "80=nothing", 1), ("--stock", "42", 2),
    ("--orders", "nothing", 1), ("--state", "/", 1), ("--start", "2027-02-30T10:00:00Z", 2),
])
def test_a_bad_option_is_named(stage, option, value, status):
    done = stage.run(option, value, check=False)
    assert done.returncode == status and value.rpartition("=")[2] in done.stderr
