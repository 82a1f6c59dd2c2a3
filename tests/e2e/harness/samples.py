# SPDX-License-Identifier: BSD-2-Clause
"""The least trace with a wait, and the ways that files get packed."""

import io
import subprocess
import tarfile
import zipfile

from .profiles import Kineto, Nsight


def simple(start=1000, **root):
    trace = Kineto(**root)
    trace.launch("gemm", start, start + 10, 500)
    trace.call("cudaDeviceSynchronize", start + 100, 415)
    return trace


def simple_export(path):
    export = Nsight(path)
    export.launch("gemm", 1, 1000, 1010, 500)
    export.call("cudaDeviceSynchronize_v3020", 2, 1100, 415)
    return export


def saved(folder, content, name="trace"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def zstd(content):
    return subprocess.run(["zstd", "-c"], input=content, capture_output=True, check=True).stdout


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return packed.getvalue()


def tarred(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
