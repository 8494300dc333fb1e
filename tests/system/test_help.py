"""--help, the man page and bash completion, as `meson install` leaves them."""

import re
import shlex

import pytest

from lab.gateway import program
from lab.process import run


def installed(path):
    return program().parents[1] / "share" / path


def help_by_command():
    names = re.findall(r"(?m)^  ([a-z]+)", run(program(), "--help").stdout)
    assert {"run", "block", "soldout"} < set(names)
    return {name: run(program(), name, "--help").stdout for name in names}


def complete(*words):
    """What bash would offer for the last word. "FILES" stands for its own file completion."""
    script = f"""
        source {shlex.quote(str(installed("bash-completion/completions/rushgate.bash")))}
        compopt() {{ echo FILES; }}
        COMP_WORDS=(rushgate "$@") COMP_CWORD=$#
        read -r _ _ completer _ < <(complete -p rushgate)
        "$completer"
        echo "${{COMPREPLY[@]}}"
    """
    return set(run("bash", "-uc", script, "bash", *words).stdout.split())


def test_the_manual_and_completion_know_what_each_commands_help_does():
    manual = run("env", "MANWIDTH=200", "LC_ALL=C", "man", "--warnings", "-M", installed("man"),
                 "rushgate")
    assert manual.stderr == ""
    helps = help_by_command()
    assert complete("") == helps.keys()
    for name, text in helps.items():
        usages = re.findall(r"(?m)^usage: rushgate (.*)", text)
        assert usages and all(usage.startswith(name) and usage in manual.stdout for usage in usages)
        assert max(map(len, text.splitlines())) <= 80
        assert complete(name, "-") == set(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text))


@pytest.mark.parametrize("words, offered", [
    (["-s", "status", "blo"], {"block", "blocked"}),
    (["--socket", "=", "x", "blo"], {"block", "blocked"}),
    (["block", "198.18.0.7", "--f"], {"--for"}),
    (["block", "--for", ""], set()),
    (["soldout", "--", "-"], set()),
    (["check", "-c", ""], {"FILES"}),
    (["check", "--config", "="], {"FILES"}),
])
def test_completion_follows_the_words_before(words, offered):
    assert complete(*words) == offered
