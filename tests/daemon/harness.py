"""Real daemons for tests, started as a user starts them."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from poreloop.errors import PoreloopError
from poreloop.wire.client import Client
from poreloop.wire.messages import GetStatus, Stop
from poreloop.wire.registry import living_daemons

# On a busy test machine, a loop may go unscheduled for longer than a bench should put up with.
PATIENT = '[limits]\nhang_after = "60s"\n'
SIM = PATIENT + '[rig]\nkind = "sim"\ncapture_rate_hz = 20\nbuffer = "60s"\n'
PATIENCE_S = 120  # a first start may compile kernels on a busy machine


def wait_for(condition, timeout_s=PATIENCE_S):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return result


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def python_child(process):
    """On Windows, a process may have a second, small child, which hosts its hidden console."""
    return max(process.children(), key=lambda child: child.memory_info().rss)


class Running:
    def __init__(self, process, folder):
        self.process = process
        self.folder = folder
        self.out = folder / "run"
        self.processes = {}

    def connect(self):
        def listed():
            assert self.process.poll() is None, self.log
            return next((one for one in living_daemons() if one.pid == self.process.pid), None)

        self.listing = wait_for(listed)
        self.name = self.listing.name
        self.client = Client(self.listing.control)
        main = psutil.Process(self.process.pid)
        loop = python_child(main)
        supervisor = python_child(loop)
        self.processes = {"main": main, "loop": loop, "supervisor": supervisor}

    def status(self):
        return self.client.ask(GetStatus()).status

    def until(self, condition):
        """The first status for which the condition holds."""
        return wait_for(lambda: condition(status := self.status()) and status)

    def alarms(self):
        """The codes of those that stand, less what only says that the test machine is busy or its disk small."""
        return {alarm.code for alarm in self.status().alarms} - {"late", "disk", "disk-stall"}

    def signal(self, victims, number=None):
        """Signal, or kill, these processes. The later ones may have ended by then, on account of the first."""
        for victim in map(self.processes.get, victims.split()):
            with suppress(psutil.NoSuchProcess):
                victim.send_signal(number) if number else victim.kill()

    def play(self, seconds):
        """Let that much more signal go by."""
        target = (status := self.status()).summary.samples + seconds * status.rate_hz
        return self.until(lambda status: status.summary.samples >= target)

    def end(self):
        """Wait until none of its processes is left, and return the exit code."""
        code = self.process.wait(PATIENCE_S)
        wait_for(lambda: not any(map(alive, self.processes.values())))
        return code

    @property
    def log(self):
        return (self.folder / "stderr").read_text("utf-8")

    @property
    def summary(self):
        return json.loads((self.folder / "stdout").read_text("utf-8"))


@contextmanager
def daemon(folder, settings=SIM, *arguments, connect=True, program=("-m", "poreloop"), **popen):
    """`poreloop run` on these settings, recording to `folder/run`. It is ended on the way out."""
    folder.mkdir(exist_ok=True)
    (folder / "settings.toml").write_text(settings)
    command = [sys.executable, *program, "run", "settings.toml", "--out", "run", "--json", *map(str, arguments)]
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
        running = Running(subprocess.Popen(command, cwd=folder, stdout=out, stderr=err, **popen), folder)
    try:
        if connect:
            running.connect()
        yield running
    finally:
        if sys.platform == "win32" and running.processes and running.process.poll() is None:
            with suppress(PoreloopError, subprocess.TimeoutExpired):  # there, to terminate is to kill
                running.client.ask(Stop(), 20)
                running.process.wait(20)
        running.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            running.process.wait(20)
        running.process.kill()
        for process in filter(alive, running.processes.values()):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        running.process.wait()
