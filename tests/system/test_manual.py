"""The manual against itself and the product: links, examples, keys and commands."""

import re
from pathlib import Path

import pytest
import yaml

from lab.gateway import program
from lab.process import run
from lab.tls import Authority

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def prose(page):
    return FENCED.sub("", PAGES[page])


def anchors(page):
    """As GitHub makes them."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    assert [f"{page.name}: {target.name}#{anchor}"
            for page in PAGES for target, anchor in links(page)
            if not target.exists() or anchor and anchor not in anchors(target)] == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert PAGES.keys() - {target for target, _ in links(readme)} - {readme} == set()


def test_every_configuration_key_is_named():
    sources = "".join(path.read_text() for path in ROOT.glob("controlplane/config/*.c"))
    tables = "".join(re.findall(r"(?ms)struct key \w+\[\] = \{$(.*?)^\};", sources))
    keys = set(re.findall(r'\t\{"(\w+)",', tables))
    headers = "".join(path.read_text() for path in ROOT.glob("common/*.h"))
    for macro in re.findall(r"(\w+)\(X\)", tables):
        [rows] = re.findall(rf"#define {macro}\(X\)((?:.*\\\n)+.*)", headers)
        keys.update(re.findall(r"\bX\((\w+),", rows))
    assert {"ports", "trial_after", "backend_idle", "buckets"} < keys
    named = {key for page in PAGES for name in re.findall(r"`([\w.]+)`", prose(page))
             for key in name.split(".")}
    assert keys - named == set()


def test_every_command_has_a_row_and_every_option_is_named():
    table = PAGES[ROOT / "docs/cli.md"].partition("\n## ")[0]
    rows = " ".join(re.findall(r"(?m)^\| (`.*?) \| ", table))
    commands = set(re.findall(r"(?m)^  ([a-z]+)", run(program(), "--help").stdout))
    assert set(re.findall(r"`([a-z]+)", rows)) == commands
    named = set(re.findall(r"-[\w-]+", table + prose(ROOT / "docs/replay.md")))
    for command in commands:
        options = re.findall(r"(?m)^  (?:(-\w), )?(--[\w-]+)",
                             run(program(), command, "--help").stdout)
        assert [long for short, long in options if not named & {short, long}] == []


def completed(example):
    """A whole configuration around keys of the top level, a service or a route, or routes."""
    route = {"path": "/buy/{item}"}
    service = {"name": "shop", "listen": "198.18.0.1:80", "pool": "shop", "user": "cookie:uid",
               "limits": {"per": "ip", "rate": "5/s"}}
    whole = {
        "ports": [{"device": "none", "addresses": ["198.18.0.1/24", "2001:db8::1/64"]}],
        "redis": {"url": "redis://127.0.0.1", "stock_key": "stock:{item}"},
        "secret_file": "secret",
        "pools": [{"name": name, "servers": "198.18.0.10:8080"}
                  for name in ("shop", "orders", "terminators")],
        "services": [service],
    }
    if isinstance(example, list):
        service["routes"] = example
    elif example.keys() & {"open", "require", "stock", "lottery"}:
        service["routes"] = [route | example]
    elif example.keys() & {"user", "ban", "routes"}:
        service |= example
    else:
        whole |= example
        whole["services"] = [{key: service[key] for key in ("listen", "pool")} | given
                             for given in whole["services"]]
    return whole


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the files that the examples name."""
    folder = tmp_path_factory.mktemp("manual")
    for name in ("secret", "jwt.key", "sold-out.html"):
        (folder / name).write_text("thirty-two bytes of no secrecy..")
    certificate = Authority(folder).issue("shop.example")
    (folder / "shop.pem").symlink_to(certificate.cert)
    (folder / "shop.key").symlink_to(certificate.key)
    return folder


@pytest.mark.parametrize("example", [
    pytest.param(text, id=page.stem) for page in PAGES
    for language, text in FENCED.findall(PAGES[page]) if language == "yaml"])
def test_every_example_passes_check(folder, example):
    for theirs, ours in {"/etc/rushgate/": "", "user: rushgate": "user: nobody",
                         "group: operators": "group: nogroup"}.items():
        example = example.replace(theirs, ours)
    # Every value stays the text that the page has, whatever type YAML would give it.
    whole = completed(yaml.load(example, yaml.BaseLoader))
    (folder / "gate.yaml").write_text(yaml.safe_dump(whole, allow_unicode=True))
    done = run(program(), "check", "-c", folder / "gate.yaml", check=False)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
