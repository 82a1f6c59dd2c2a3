# SPDX-License-Identifier: BSD-2-Clause
"""confine.py kill|errno NUMBER COMMAND...: runs it under a seccomp filter on one system call."""

import ctypes
import errno
import os
import struct
import sys

LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
X86_64, ALLOW = 0xC000003E, 0x7FFF0000
ACTIONS = {"kill": 0x80000000, "errno": 0x50000 | errno.ENOSYS}
PR_SET_SECCOMP, MODE_FILTER = 22, 2

rules = [
    (LOAD, 0, 0, 4),
    (JUMP_IF_EQUAL, 1, 0, X86_64),
    (RETURN, 0, 0, ACTIONS["kill"]),
    (LOAD, 0, 0, 0),
    (JUMP_IF_EQUAL, 0, 1, int(sys.argv[2])),
    (RETURN, 0, 0, ACTIONS[sys.argv[1]]),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
program = struct.pack("HP", len(rules), ctypes.addressof(code))
assert ctypes.CDLL(None).prctl(PR_SET_SECCOMP, MODE_FILTER, program) == 0
os.execv(sys.argv[3], sys.argv[3:])
