"""Holds our request framing against h11, an independent parser.

RUSHGATE_TEST_BUILD names a meson build directory with tests. RUSHGATE_LONG=1 runs far more seeds.
"""
import os
import subprocess
from collections import Counter
from pathlib import Path
from random import Random

import h11
import pytest

import streams
from streams import Request

SEEDS = range(100 if os.environ.get("RUSHGATE_LONG") == "1" else 2)
STREAMS_PER_SEED = 2500
PROGRAM = "tests/differential/frame-requests"

# We accept raw UTF-8 in a target and h11 does not. A brace may stand there but in no token.
TO_ASCII = bytes(range(128)) + b"{" * 128


@pytest.fixture(scope="module")
def frame():
    """Gives for each stream its accepted requests, their forwarded bytes, and how it stopped."""
    build = Path(os.environ["RUSHGATE_TEST_BUILD"])
    subprocess.run(["ninja", "-C", build, PROGRAM], check=True)

    def run(inputs):
        lines = "".join(stream.hex() + "\n" for stream in inputs)
        output = subprocess.run([build / PROGRAM], input=lines, stdout=subprocess.PIPE,
                                text=True, check=True).stdout
        return [read_answer(line) for line in output.splitlines()]

    return run


def read_answer(line):
    *words, stop = line.split(" ")
    requests, forwarded = [], []
    for word in words:
        end, *parts = word.split(",")
        method, target, content, sent_on = map(bytes.fromhex, parts)
        requests.append(Request(int(end), method, target, content))
        forwarded.append(sent_on)
    return requests, forwarded, stop


def in_ascii(request):
    return request._replace(target=request.target.translate(TO_ASCII),
                            content=request.content.translate(TO_ASCII))


def h11_request(stream, start):
    """The request at `start` as h11 frames it, or why there is none."""
    while stream.startswith(b"\r\n", start):  # RFC 9112 allows these, and h11 does not
        start += 2
    connection = h11.Connection(h11.SERVER)
    connection.receive_data(stream[start:].translate(TO_ASCII))
    events = []
    while not events or not isinstance(events[-1], h11.EndOfMessage):
        try:
            events.append(connection.next_event())
        except h11.RemoteProtocolError as error:
            return str(error)
        if events[-1] is h11.NEED_DATA:
            return "incomplete"
    content = b"".join(event.data for event in events[1:-1])
    end = len(stream) - len(connection.trailing_data[0])
    return Request(end, events[0].method, events[0].target, content)


def origin_form(target):
    if not target.lower().startswith(b"http"):
        return target
    rest = target.split(b"://", 1)[1]
    rest = rest[len(rest.split(b"?")[0].split(b"/")[0]):]
    return rest if rest.startswith(b"/") else b"/" + rest


def assert_h11_agrees(stream, requests, forwarded):
    start = 0
    for request, sent_on in zip(requests, forwarded, strict=True):
        assert h11_request(stream, start) == in_ascii(request), stream
        expected = request._replace(end=len(sent_on), target=origin_form(request.target))
        assert h11_request(sent_on + b"NEXT", 0) == in_ascii(expected), stream
        start = request.end


@pytest.mark.parametrize("seed", SEEDS)
def test_well_formed_streams_are_accepted_and_framed_alike(frame, seed):
    random = Random(seed)
    cases = [streams.well_formed(random) for _ in range(STREAMS_PER_SEED // 5)]
    answers = frame(stream for stream, _ in cases)
    for (stream, written), (requests, forwarded, stop) in zip(cases, answers, strict=True):
        assert (requests, stop) == (written, "complete"), stream
        assert_h11_agrees(stream, requests, forwarded)


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_we_accept_of_a_damaged_stream_h11_frames_alike(frame, seed):
    random = Random(seed)
    cases = [streams.damaged(random) for _ in range(STREAMS_PER_SEED)]
    stops = Counter()
    for stream, (requests, forwarded, stop) in zip(cases, frame(cases), strict=True):
        assert_h11_agrees(stream, requests, forwarded)
        stops[stop] += 1
    assert min(stops["complete"], stops["refused"]) > len(cases) // 10, "the damage is one-sided"
