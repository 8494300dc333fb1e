"""scripts/demo.sh --https."""

import re

from test_demo import DEMO, demo_directory  # noqa: F401 (a fixture)

from lab.process import run


def test_the_demo_sells_over_https_and_its_commands_work(demo_directory):  # noqa: F811
    output = run(DEMO, "--https", "--keep", "--driver", "xdp", timeout_s=300).stdout
    assert "Sold 100 of 100." in output and "TLS handshakes: 2,100." in output
    commands = re.findall(r"(?m)^  sudo (.*)$", output)
    answers = "".join(run("sh", "-c", command).stdout for command in commands)
    assert sum("https://" in command for command in commands) == 3
    assert re.findall(r"HTTP/1.1 (\d+)", answers) == ["410", "201", "429"]
