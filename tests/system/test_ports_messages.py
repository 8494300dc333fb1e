"""The dataplane's control socket, with this test in the place of the control plane."""

import socket
import struct
import subprocess

import pytest

from lab.gateway import program
from lab.process import PATIENCE_S, run

# From common/message.h.
CONFIGURE, ADD, COMMIT, SERVE, GET_STATE, STATE = 1, 2, 6, 7, 8, 9
HEADER = struct.Struct("=BBHI")


def message(kind, body=b"", version=1, length=None):
    return HEADER.pack(version, kind, 0, len(body) if length is None else length) + body


@pytest.fixture
def dataplane(tmp_path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "socket"))
        listener.listen()
        process = subprocess.Popen([program("rushgate-dataplane"), str(listener.fileno())],
                                   pass_fds=[listener.fileno()])
    yield process
    process.terminate()
    assert process.wait(PATIENCE_S) == 0


@pytest.fixture
def connect(dataplane, tmp_path):
    def connected():
        peer = socket.socket(socket.AF_UNIX)
        peer.connect(str(tmp_path / "socket"))
        peer.settimeout(PATIENCE_S)
        return peer
    return connected


def reported_pid(peer):
    peer.sendall(message(GET_STATE))
    with peer.makefile("rb") as answers:
        _, kind, _, length = HEADER.unpack(answers.read(HEADER.size))
        assert kind == STATE
        return struct.unpack_from("=i", answers.read(length))[0]


@pytest.mark.parametrize("bad", [
    pytest.param(message(GET_STATE, version=2), id="another version"),
    pytest.param(message(99), id="unknown type"),
    pytest.param(message(STATE), id="an answer"),
    pytest.param(message(GET_STATE, b"x"), id="needless body"),
    pytest.param(message(ADD, length=2**31), id="too long"),
    pytest.param(message(CONFIGURE, bytes(100)), id="short settings"),
    pytest.param(message(CONFIGURE, b"\xff" * 500_000), id="wild settings"),
    pytest.param(message(ADD), id="entries before settings"),
    pytest.param(message(COMMIT), id="commit before settings"),
    pytest.param(message(SERVE), id="serve before settings"),
])
def test_a_bad_message_ends_only_that_connection(dataplane, connect, bad):
    with connect() as peer:
        peer.sendall(bad)
        assert peer.recv(1) == b""
    with connect() as peer:
        assert reported_pid(peer) == dataplane.pid


def test_a_control_plane_that_dies_in_mid_message_is_followed_by_the_next(dataplane, connect):
    with connect() as first, connect() as second:
        first.sendall(message(CONFIGURE, bytes(10), length=1000))
        first.close()
        assert reported_pid(second) == dataplane.pid


def test_a_control_plane_that_hangs_in_mid_message_does_not_delay_sigterm(dataplane, connect):
    with connect() as peer:
        assert reported_pid(peer) == dataplane.pid
        peer.sendall(message(CONFIGURE, bytes(10), length=1000))
        dataplane.terminate()
        assert dataplane.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("arguments", [[], ["--help"], ["0"]])
def test_started_by_hand_it_names_the_right_command(arguments):
    done = run(program("rushgate-dataplane"), *arguments, check=False)
    assert done.returncode == 2 and "rushgate run" in done.stderr
