# SPDX-License-Identifier: BSD-2-Clause
"""Compares our reading of line tables with this interpreter's, at each instruction of some code.

Usage: line_tables.py LIBRARY, which is python_lines.c. Prints how many agree.
"""

import argparse
import asyncio.base_events
import ctypes
import inspect
import sys


class Table(ctypes.Structure):
    _fields_ = (
        ("format", ctypes.c_int),
        ("first_line", ctypes.c_int32),
        ("bytes", ctypes.c_char_p),
        ("size", ctypes.c_size_t),
        ("cut", ctypes.c_bool),
    )


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from code_objects(constant)


ours = ctypes.CDLL(sys.argv[1]).python_line
ours.argtypes = (ctypes.POINTER(Table), ctypes.c_uint64)
theirs = ctypes.pythonapi.PyCode_Addr2Line
theirs.argtypes = (ctypes.py_object, ctypes.c_int)

long_jumps = "f(a," + "\n" * 5000 + "[" + "b," * 400 + "]," + "\n" * 200 + "c)\nwhile a:\n b()"
table_format = min(sys.version_info.minor - 9, 2)
agreed = 0
for source in (inspect.getsource(argparse), inspect.getsource(asyncio.base_events), long_jumps):
    for code in code_objects(compile(source, "source", "exec")):
        data = code.co_linetable if table_format else code.co_lnotab
        whole = Table(table_format, code.co_firstlineno, data, len(data), False)
        half = Table(table_format, code.co_firstlineno, data, len(data) // 2, True)
        for offset in range(0, len(code.co_code), 2):
            line = max(theirs(code, offset), 0)
            assert ours(whole, offset) == line, (code, offset)
            assert ours(half, offset) in (line, 0), (code, offset)
            agreed += 1
print(agreed)
