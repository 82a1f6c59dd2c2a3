# SPDX-License-Identifier: BSD-2-Clause
"""fuse_mirror.py KIND FOLDER MOUNT UID GID COMMAND...: runs a command beside a read-only mirror.

KIND is fuse, which only that user may enter; or nfs, whose server refuses root as root_squash does.
Folders cannot be listed. A file for which FOLDER has NAME.refused opens for nobody.
The layouts are those of linux/fuse.h.
"""

import errno
import os
import struct
import subprocess
import sys
import threading

LOOKUP, GETATTR, READLINK, OPEN, READ, INIT, OPENDIR = 1, 3, 5, 14, 15, 26, 27
UNANSWERED = (2, 36, 42)  # FORGET, INTERRUPT and BATCH_FORGET
IN_HEADER = struct.Struct("<IIQQIII4x")

kind, folder, mount, owner, group, *command = sys.argv[1:]
paths = [None, folder]


def attributes(node):
    found = os.lstat(paths[node])
    times = [divmod(ns, 10**9) for ns in (found.st_atime_ns, found.st_mtime_ns, found.st_ctime_ns)]
    seconds, rests = zip(*times, strict=True)
    rest = (found.st_mode, 1, int(owner), int(group), 0, 0, 0)
    return struct.pack("<6Q10I", node, found.st_size, found.st_blocks, *seconds, *rests, *rest)


def answer(operation, node, uid, body):
    if operation == INIT:
        return struct.pack("<4I2HI", 7, 22, 1 << 17, 0, 0, 0, 4096)
    if operation == LOOKUP:
        path = os.path.join(paths[node], os.fsdecode(body.rstrip(b"\0")))
        if path not in paths:
            paths.append(path)
        return struct.pack("<4Q2I", paths.index(path), 0, 60, 60, 0, 0) + attributes(
            paths.index(path)
        )
    if operation == GETATTR:
        return struct.pack("<Q2I", 60, 0, 0) + attributes(node)
    if operation == READLINK:
        return os.fsencode(os.readlink(paths[node]))
    if operation == OPEN:
        if not uid or os.path.exists(paths[node] + ".refused"):
            raise OSError(errno.EACCES, "refused")
        return struct.pack("<Q2I", 0, 0, 0)
    if operation == READ:
        offset, size = struct.unpack_from("<QI", body, 8)
        with open(paths[node], "rb") as file:
            return os.pread(file.fileno(), size, offset)
    raise OSError(errno.EACCES if operation == OPENDIR else errno.ENOSYS, "not needed")


def serve(device):
    while request := os.read(device, 1 << 20):
        _, operation, unique, node, uid, _, _ = IN_HEADER.unpack_from(request)
        if operation in UNANSWERED:
            continue
        try:
            error, reply = 0, answer(operation, node, uid, request[IN_HEADER.size :])
        except OSError as failure:
            error, reply = -failure.errno, b""
        os.write(device, struct.pack("<IiQ", 16 + len(reply), error, unique) + reply)


device = os.open("/dev/fuse", os.O_RDWR)
options = f"ro,fd={device},rootmode=40000,user_id={owner},group_id={group}"
options += ",allow_other" if kind == "nfs" else ""
subprocess.run(
    ["mount", "-ic", "-t", "fuse", "-o", options, "mirror", mount], pass_fds=[device], check=True
)
threading.Thread(target=serve, args=[device], daemon=True).start()
sys.exit(subprocess.run(command, check=False).returncode)
