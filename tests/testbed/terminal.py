"""Runs a shell line in a terminal of 80 columns, and prints what is left on the screen. It exits as the line does."""

import contextlib
import os
import pty
import re
import sys
import termios

COLUMNS = 80


def main() -> int:
    child, terminal = pty.fork()
    if child == 0:
        termios.tcsetwinsize(0, (24, COLUMNS))
        # A dumb terminal gets no bars that would be drawn over again.
        os.execve("/bin/bash", ["bash", "-c", sys.argv[1]], os.environ | {"TERM": "dumb"})
    output = b""
    # Linux ends a terminal's output with an error.
    with contextlib.suppress(OSError):
        while chunk := os.read(terminal, 4096):
            output += chunk
    print(re.sub(r"\x1b\[[0-9;]*m|\r", "", output.decode(errors="replace")), end="")
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


sys.exit(main())
