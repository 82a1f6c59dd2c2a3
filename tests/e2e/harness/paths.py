# SPDX-License-Identifier: BSD-2-Clause
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = (ROOT / os.environ.get("GPUTRACE_BUILD", "build")).resolve()
CACHE = Path(subprocess.check_output([ROOT / "scripts/cache-dir"], text=True).strip())

GPUTRACE = BUILD / "gputrace-bpf"
AGENT = BUILD / "libgputrace-agent.so"
SIM_RUN = ROOT / "tests/sim/run"
PROGRAMS = ROOT / "tests/e2e/programs"
