"""Halts the first thread of a process, in which llama-server computes. Its other threads go on answering /health.

usage: halt_thread.py PID
"""

import ctypes
import os
import sys

PTRACE_SEIZE = 0x4206
PTRACE_INTERRUPT = 0x4207
WAIT_FOR_ALL_KINDS = 0x40000000

PID = int(sys.argv[1])
for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
    if ctypes.CDLL(None).ptrace(request, PID, None, None) != 0:
        sys.exit("the thread cannot be halted")
while os.WIFSTOPPED(os.waitpid(PID, WAIT_FOR_ALL_KINDS)[1]):
    pass
