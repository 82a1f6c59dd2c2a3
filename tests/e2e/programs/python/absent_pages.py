# SPDX-License-Identifier: BSD-2-Clause
"""Waits for the GPU from code whose description a probe cannot read in full."""

import _imp
import ctypes
import json
import mmap
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import cuda

PAGE = mmap.PAGESIZE
LINES = 12000
libc = ctypes.CDLL(None)
sync = cuda.driver.cuCtxSynchronize


def migrating():
    """A page of the line table is inaccessible, as while the kernel moves it between nodes."""
    cuda.pause()
    code = compile("x = 0\n" * LINES + "sync()", "/made/up/long.py", "exec")
    page = ctypes.c_void_p((id(code.co_linetable) + 2 * PAGE) & -PAGE)
    assert libc.mprotect(page, PAGE, 0) == 0
    exec(code, {"sync": sync})
    cuda.pause("waited")
    os._exit(0)


def frozen_texts(code):
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield from frozen_texts(constant)
        elif isinstance(constant, str) and constant.isascii() and len(constant) < 4096:
            yield constant


def untouched():
    """The function's name ends in a page of the interpreter's own data that is inaccessible."""
    cuda.pause()
    for module in ("runpy", "importlib.util", "ntpath", "zipimport"):
        for text in frozen_texts(_imp.get_frozen_object(module)):
            page = (id(text) + sys.getsizeof(text) - 2) & -PAGE
            if page > id(text) + 64:
                code = compile("sync(); leave(0)", "/made/up/frozen.py", "exec")
                code = code.replace(co_name=text)
                print(json.dumps(text), flush=True)
                assert libc.mprotect(ctypes.c_void_p(page), PAGE, 0) == 0
                exec(code, {"sync": sync, "leave": os._exit})
    sys.exit("no such page")


def killed():
    cuda.pause()
    exec(compile("\n\nsync()", "/made/up/last.py", "exec"), {"sync": sync})
    os.kill(os.getpid(), 9)


cuda.main(globals())
