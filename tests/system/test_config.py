"""`rushgate check` and the command line, which need no gateway."""

import json
import re
from pathlib import Path

import pytest

from lab.gateway import program
from lab.process import run

ROOT = Path(__file__).parents[2]
MINIMAL = (ROOT / "config/minimal.yaml").read_text()


def rushgate(*arguments):
    return run(program(), *arguments, check=False)


def check_list(folder, content):
    (folder / "drop.txt").write_bytes(content)
    (folder / "gate.yaml").write_text(MINIMAL + "blacklist: {files: drop.txt}\n")
    return rushgate("check", "-c", folder / "gate.yaml")


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("config/*.yaml")))
def test_the_examples_are_valid(name):
    done = rushgate("check", "-c", ROOT / "config" / name)
    has_secret = "example.secret" in (ROOT / "config" / name).read_text()
    assert done.returncode == 0
    assert ["is the public example" in line
            for line in done.stderr.splitlines()] == [True] * has_secret


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_mistake_gets_one_line_with_file_line_key_and_remedy(tmp_path, command):
    path = tmp_path / "gate.yaml"
    path.write_text("ports:\n  - device: none\n    adresses: [198.18.0.1/24]\n")
    done = rushgate(command, "-c", path)
    assert done.returncode == 1
    assert done.stderr == (f'rushgate: error: {path}:3: ports: unknown key "adresses"; '
                           'did you mean "addresses"?\n')


def test_check_answers_in_json(tmp_path):
    done = rushgate("check", "-c", tmp_path / "absent.yaml", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["valid"]) == (1, False)
    assert "absent.yaml: No such file" in report["error"]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_bad_line_of_a_list_is_reported_by_number(tmp_path, line_end):
    done = check_list(tmp_path, line_end.join([b"; list", b"198.19.0.1", b"", b"198.19.\xff\x1b"]))
    assert done.returncode == 0
    assert done.stderr == (f'rushgate: warning: {tmp_path}/drop.txt:4: skipped '
                           '"198.19.\\xff\\x1b": not one address or CIDR\n')


def test_many_bad_lines_are_summed_up(tmp_path):
    warnings = check_list(tmp_path, b"198.19.0.1\n" + b"bad\n" * 1000).stderr.splitlines()
    assert len(warnings) == 6
    assert "drop.txt:1001: the last of 1000 lines" in warnings[-1]


@pytest.mark.parametrize("content, cause", [
    (b"<html>\n<h1>502 Bad Gateway</h1>\n", "is a web page"),
    ("198.19.0.1\n".encode("utf-16"), "UTF-16"),
])
def test_a_list_that_is_no_list_is_an_error(tmp_path, content, cause):
    done = check_list(tmp_path, content)
    assert done.returncode == 1
    assert cause in done.stderr and "drop.txt" in done.stderr


@pytest.mark.parametrize("arguments", [
    [], ["frobnicate"], ["run"], ["check", "-c"], ["status", "now"], ["status", "--for", "1m"],
    ["block"], ["block", "shop.example"], ["block", "198.19.0.1", "--for", "10"],
    ["block", "--user", ""], ["restock"], ["soldout", ""], ["soldout", "x" * 256],
    ["soldout", "1", "2"],
], ids=lambda arguments: " ".join(arguments)[:30])
def test_misuse_exits_2_and_says_why(tmp_path, arguments):
    done = rushgate("-s", tmp_path / "absent.sock", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr


def test_help_and_version():
    assert "restock ITEM" in rushgate("--help").stdout
    assert "--for" in rushgate("block", "--help").stdout
    assert re.fullmatch(r"rushgate \d+\.\d+\.\d+\n", rushgate("--version").stdout)


def test_without_a_gateway_a_command_exits_1(tmp_path):
    done = rushgate("-s", tmp_path / "absent.sock", "status")
    assert done.returncode == 1
    assert "no gateway is running" in done.stderr
