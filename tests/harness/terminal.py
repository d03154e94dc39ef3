"""A process on a terminal of its own."""

import codecs
import fcntl
import os
import signal
import struct
import subprocess
import sys
import termios
import threading
from contextlib import suppress

from tests.harness.server import wait_until

# preexec_fn is not safe beside threads, so a small program takes the terminal and then becomes the command.
_ADOPT = "import os, sys; os.login_tty(os.dup(0)); os.execvp(sys.argv[1], sys.argv[1:])"


class Terminal:
    """A context manager. `screen` is all that the process has written."""

    def __init__(self, command, environment, cwd=None):
        self.screen, self._seen = "", 0
        self._keyboard, device = os.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        adopting = [sys.executable, "-c", _ADOPT, *map(str, command)]
        self.process = subprocess.Popen(adopting, stdin=device, env=environment, cwd=cwd)
        os.close(device)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
        self.finish()
        os.close(self._keyboard)

    def _read(self):
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        with suppress(OSError):
            while data := os.read(self._keyboard, 65536):
                self.screen += decoder.decode(data)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def expect(self, text):
        wait_until(lambda: text in self.screen, f"{text!r} on the terminal", interval=0.01)

    def until(self, *texts):
        """Wait for each text to be drawn after the last such wait, and return all that was."""
        wait_until(
            lambda: all(text in self.screen[self._seen :] for text in texts), f"{texts} on the terminal"
        )
        drawn = self.screen[self._seen :]
        self._seen += len(drawn)
        return drawn

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._keyboard)[3] & termios.ECHO)

    def finish(self):
        code = self.process.wait(60)
        self._reader.join(10)
        return code
