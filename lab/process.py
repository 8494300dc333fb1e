"""Commands, background processes, and waiting for them."""

import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable, Sequence, TypeVar

Argument = str | int | Path
Result = TypeVar("Result")

# Only a failure waits this long, so it can be generous enough for a loaded machine.
PATIENCE_S = 30.0


class LabError(Exception):
    pass


def wait_until(probe: Callable[[], Result | None], what: str,
               timeout_s: float = PATIENCE_S) -> Result:
    """Polls until the probe returns something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.005
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout_s:g} s for {what}")
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.1)
    return result


def run(*command: Argument, check: bool = True, stdin: str = "",
        timeout_s: float = 120) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, errors="replace",
                          timeout=timeout_s)
    if check and done.returncode != 0:
        raise LabError(f"{shlex.join(words)} exited {done.returncode}:\n"
                       f"{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done


def is_running(pid: int) -> bool:
    """Until its last thread has ended, and so has closed its files."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return not (re.search(r"State:\t[ZX]", status) and re.search(r"Threads:\t[01]\n", status))


class Process:
    """Runs in a session of its own, so that Ctrl-C reaches the lab and the lab sets the order."""

    def __init__(self, command: Sequence[Argument], log_path: Path) -> None:
        self.log_path = log_path
        with log_path.open("ab") as log:
            self._child = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log,
                                           stdin=subprocess.DEVNULL, start_new_session=True)
        self.pid = self._child.pid

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    @property
    def exit_code(self) -> int | None:
        return self._child.poll()

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout_s: float = PATIENCE_S) -> int:
        return self._child.wait(timeout_s)

    def wait_until(self, probe: Callable[[], Result | None], what: str) -> Result:
        """Like wait_until, but gives up at once if this process ends."""
        def probe_while_running() -> Result | None:
            if self.exit_code is not None:
                raise LabError(f"exit {self.exit_code} while waiting for {what}:\n{self.log}")
            return probe()
        return wait_until(probe_while_running, what)

    def stop(self) -> int:
        """Asks with SIGTERM, then insists. Returns the exit code."""
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)
        try:
            return self.wait(10)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            return self.wait()
