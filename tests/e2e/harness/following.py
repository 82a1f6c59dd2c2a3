# SPDX-License-Identifier: BSD-2-Clause
"""Runs a made-up loop as it is, and again with advice followed."""

import pytest

from .advice import process_of
from .host_loops import Loop


def run(program, *fixes):
    loop = Loop()
    program(loop, fixes)
    return loop, loop.finish()


def analyse(path, program):
    return process_of(run(program)[0].host.write(path))


def check_gain(process, saving_ns, program, *fixes):
    """As shares, since the report leaves start-up out."""
    took_us = run(program)[1]
    gain = 1 - run(program, *fixes)[1] / took_us
    assert saving_ns / process["verdict"]["duration_ns"] == pytest.approx(gain, abs=0.02)
    return gain
