"""What the live tests of top and check share: small levels to overload, and a terminal to watch them on."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from contextlib import contextmanager

from tests.harness.objects import group, level, rule, schema
from tests.harness.server import wait_until

DUMPS = "/debug/api_priority_and_fairness"


def small_level(name, queuing):
    """On a server with 40 seats it has 2, and cannot borrow. The group of its name lands in it."""
    return level(name, 10, queuing, borrowingLimitPercent=0), schema(name, name, 600, rule(group(name)))


def wait_for_requests(server, name, executing=0, waiting=0):
    def arrived():
        lines = server.request("GET", f"{DUMPS}/dump_priority_levels").data.decode().splitlines()
        cells = next(line for line in lines if line.startswith(f"{name},")).split(",")
        return int(cells[4]) >= waiting and int(cells[5]) >= executing

    wait_until(arrived, f"requests in {name}")


def by_name(rows):
    return {row["name"]: row for row in rows}


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self._descriptor = process, descriptor
        self.shown = b""

    def until(self, *texts):
        """Wait for each text to be drawn from now on, and return all that was."""
        start = len(self.shown)

        def drawn():
            while select.select([self._descriptor], [], [], 0)[0]:
                self.shown += os.read(self._descriptor, 1 << 16)
            return all(text.encode() in self.shown[start:] for text in texts)

        try:
            wait_until(drawn, texts)
        except TimeoutError:
            raise AssertionError(f"{texts} not in {self.shown[-4000:].decode(errors='replace')}") from None
        return self.shown[start:].decode(errors="replace")

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._descriptor)[3] & termios.ECHO)


@contextmanager
def on_terminal(environment, *arguments, columns=160):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(["kubectl", "apf", *arguments], env=environment | {"TERM": "xterm"}, **streams)
    try:
        yield Terminal(process, ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
