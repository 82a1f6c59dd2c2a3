# SPDX-License-Identifier: BSD-2-Clause
"""Runs each cmocka program, as built and under AddressSanitizer and UBSan."""

import subprocess
from pathlib import Path

import pytest
from harness.paths import BUILD

PROGRAMS = sorted(source.stem for source in Path(__file__).parent.glob("test_*.c"))


@pytest.mark.parametrize("variant", [".", "sanitized"], ids=["plain", "sanitized"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_unit(program, variant):
    command = [BUILD / variant / "tests/unit" / program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[  PASSED  ]" in done.stdout + done.stderr
