# SPDX-License-Identifier: BSD-2-Clause
"""call_each.py LIBRARY SYMBOL...: calls each, where argument N is the Nth of some zeroed blocks."""

import ctypes
import sys

BLOCK = 4096

ctypes.CDLL("libcuda.so.1").cuInit(0)
library = ctypes.CDLL(sys.argv[1])
memory = ctypes.create_string_buffer(BLOCK * 16)
base = ctypes.addressof(memory)
print(base)
for symbol in sys.argv[2:]:
    ctypes.memset(memory, 0, len(memory))
    getattr(library, symbol)(*(ctypes.c_void_p(base + BLOCK * n) for n in range(1, 13)))
