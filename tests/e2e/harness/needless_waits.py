# SPDX-License-Identifier: BSD-2-Clause
"""Runs the programs whose waits can be left out, for test_savings.py and for `make bench`."""

import re
import sys
from pathlib import Path

from .paths import PROGRAMS, SIM_RUN
from .run import MS

LOOPS = PROGRAMS / "needless_waits.py"
TRAINING = PROGRAMS / "torch_item.py"
TRAINING_ENV = {"GPUSIM_KERNEL_NS": 3 * MS}


def loop(name):
    return [SIM_RUN, sys.executable, LOOPS, name]


def took_ns(stdout):
    return int(re.search(r"^took (\d+)$", stdout, re.M)[1])


def saving_of(process, letters="A", program=LOOPS):
    """What the report predicts without the waits on the lines that end in those letters."""
    if len(letters) > 1:
        return process["savings"]["top_sites_ns"]
    lines = program.read_text().splitlines()
    (saving_ns,) = {
        site["saving_ns"]
        for site in process["sync_sites"]
        if site["site"]
        and Path(site["site"]["file"]) == program
        and lines[site["site"]["line"] - 1].endswith(f"# {letters}")
    }
    return saving_ns
