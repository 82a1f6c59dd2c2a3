# SPDX-License-Identifier: BSD-2-Clause
"""A new type of record is its struct and one entry in record.def: no other source changes."""

import shutil
import subprocess

from harness.paths import BUILD, ROOT

STRUCT = """
struct sample {
    uint64_t start_ns, end_ns;
    uint32_t process, tid, stack, cpu, flags;
};
"""
ENTRY = """
RECORD(SAMPLE, sample, CUT_BY_CLIPPING,
    ID(process, ID_PROCESS, ID_REQUIRED)
    TID(tid)
    ID(stack, ID_FRAME, ID_OPTIONAL)
    KIND(cpu, 4096)
    CLIP_FLAGS(flags, 1, 2)
    TIME(start_ns, TIME_ORDERED)
    TIME(end_ns, TIME_END))
"""


def insert_before(path, mark, text):
    before, after = path.read_text().split(mark)
    path.write_text(before + text + mark + after)


def test_one_entry_is_enough(tmp_path):
    model = tmp_path / "model"
    model.mkdir()
    insert_before(
        model / shutil.copy(ROOT / "user/model/record.h", model), "enum record_type {", STRUCT
    )
    insert_before(
        model / shutil.copy(ROOT / "user/model/record.def", model), "#undef RECORD\n", ENTRY
    )
    # Only the sources that are made from record.def are built again. The rest is linked as it is.
    sources = [path for path in (ROOT / "user").rglob("*.c") if 'record.def"' in path.read_text()]
    program = tmp_path / "new_record"
    flags = [
        "-std=gnu11",
        "-D_GNU_SOURCE",
        "-Wall",
        "-Werror",
        f"-I{tmp_path}",
        "-Iuser",
        "-Iinclude",
    ]
    libraries = [BUILD / "libloader.a", "-lzstd", "-liberty", "-lcmocka", "-lm"]
    command = ["cc", *flags, "-o", program, "tests/new_record/main.c", *sources, *libraries]
    subprocess.run(command, cwd=ROOT, check=True)
    done = subprocess.run([program], capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[  PASSED  ] 4 test(s)" in done.stdout + done.stderr
