# SPDX-License-Identifier: BSD-2-Clause
"""What the driver's calls wait for, by the job's own account; and whether the report agrees."""

from attribution import absorbed_ns
from check import MS, Check, Json
from host import find_libraries

RUNTIMES = ("libcudart.so.13", "libcudart.so.12")
# The kernel lasts 50 ms, and a call that waited took over half of that.
HELD_NS = 20 * MS


def blocking_job(check: Check) -> list[object]:
    return check.host.program("blocking.py", *RUNTIMES, *find_libraries(check, "libcudart.so.*"))


def shortest_ns(case: Json) -> int:
    return min(call["end_ns"] - call["start_ns"] for call in case["calls"])


def decided(check: Check, cases: list[Json]) -> list[Json]:
    for case in cases:
        if case["waited"] is None:
            check.parts_not_run[case["case"]] = "the job was too late to tell"
    return [case for case in cases if case["waited"] is not None]


def ask_what_blocks(check: Check) -> None:
    for case in decided(check, check.run("blocking", blocking_job(check)).result()):
        verdict = "waits for it" if case["waited"] else "does not wait for it"
        check.answer("blocking", f"{case['case']}: {verdict} ({shortest_ns(case) / MS:.2f} ms)")


def check_blocking_traced(check: Check) -> None:
    trace = check.trace(blocking_job(check)).finish()
    for case in decided(check, trace.tracer.result()):
        waits = [w for call in case["calls"] for w in trace.waits(call["start_ns"], call["end_ns"])]
        ns = max((absorbed_ns(wait)["spin_running"] for wait in waits), default=0)
        right = ns > HELD_NS if case["waited"] else ns <= shortest_ns(case)
        check.expect(right, f"{case['case']}: waited is {case['waited']}, and it absorbed {ns} ns")


def check_thread_names(check: Check) -> None:
    """By these the tracer knows that a fork has initialised CUDA."""
    names = check.host.facts["gpu"]["threads"]
    known = any(name.startswith(("cuda0", "cuda-EvtHandlr")) for name in names)
    check.expect(known, f"none of these is a thread of the driver's that we know: {names}")
