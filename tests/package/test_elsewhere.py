"""Rushgate as a user gets it, run where neither the checkout nor a build directory can be seen.

RUSHGATE_PACKAGE names the Debian package, which is only unpacked. tests/guest installs it.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from lab.gateway import DRIVERS, Gateway, program, shop_config
from lab.network import Lab
from lab.process import run
from lab.sale import ROUTES, Sale
from lab.servers import Redis

CHECKOUT = Path(__file__).parents[2]


def unpack_package(directory):
    run("dpkg-deb", "--extract", os.environ["RUSHGATE_PACKAGE"], directory)
    return directory / "usr"


def build_clone(directory):
    """With the README's commands. It has what is committed, and nothing else."""
    clone, prefix = directory / "clone", directory / "a prefix"
    # git refuses another user's repository, as under sudo, unless a file of settings allows it.
    (directory / "gitconfig").write_text("[safe]\ndirectory = *\n")
    run("env", f"GIT_CONFIG_GLOBAL={directory}/gitconfig", "git", "clone", CHECKOUT.as_uri(), clone)
    run("meson", "setup", "--prefix", prefix, clone / "build", clone)
    run("meson", "install", "-C", clone / "build", timeout_s=1800)
    shutil.rmtree(clone)
    return prefix


@pytest.fixture(scope="module", params=[unpack_package, build_clone])
def prefix(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    yield request.param(directory)
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def only_declared_drivers(tmp_path_factory):
    """A command that leaves DPDK only the drivers which the package's Depends would bring."""
    depends = run("dpkg-deb", "--field", os.environ["RUSHGATE_PACKAGE"], "Depends").stdout
    brought = run("apt-cache", "depends", "--recurse", "--important",
                  *re.findall(r"librte-[\w-]+", depends)).stdout
    files = run("dpkg", "--listfiles", *re.findall(r"(?m)^librte-.*", brought)).stdout
    drivers = re.findall(r"(?m)^.*/pmds-[^/\n]*/.*", files)
    directory = tmp_path_factory.mktemp("drivers")
    run("cp", "--archive", *drivers, directory)
    return ["mount", "--bind", str(directory), str(Path(drivers[0]).parent)]


def without_checkout(*command, first=("true",)):
    return ("unshare", "--mount", "sh", "-ec", "\n".join(map(shlex.join, [
        first,
        ["cd", "/"], ["mount", "-t", "tmpfs", "none", str(CHECKOUT)],
        ["exec", "env", "-i", *map(str, command)]])))


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_holds_a_sale(prefix, driver, only_declared_drivers, monkeypatch):
    monkeypatch.setenv("RUSHGATE_PREFIX", str(prefix))
    with Lab(driver=driver) as lab:
        redis = Redis(lab).start()
        gateway = Gateway(lab, shop_config(lab, ROUTES, redis={"url": redis.url}))
        lab.gateway.run(*without_checkout(program(), "doctor", "-c", gateway.config_path))
        gateway.process = lab.gateway.start(*without_checkout(
            program(), "run", "-c", gateway.config_path, first=only_declared_drivers))
        gateway.wait_until_serving()
        Sale(lab, redis).hold()
        gateway.stop()


def test_it_brings_its_script_manual_and_examples(prefix):
    assert "hugepages on node" in run(*without_checkout(prefix / "bin/rushgate-prepare",
                                                        "status")).stdout
    assert list(prefix.glob("share/man/man1/rushgate.1*"))
    run(*without_checkout(prefix / "bin/rushgate", "check", "-c",
                          prefix / "share/doc/rushgate/examples/flash-sale.yaml"))
