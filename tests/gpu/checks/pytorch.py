# SPDX-License-Identifier: BSD-2-Clause
"""Each route to the driver, a training loop, and torch.profiler."""

import json
from collections import Counter
from pathlib import Path
from typing import Optional

from attribution import absorbed_ns, is_length
from check import MS, PROGRAMS, TRACER, US, Check, Json, NotRun, Trace
from timeline import read_slices

KNOWN_LENGTHS = {
    "driver": ("spin_driver", 3 * MS),
    "driver_graph": ("spin_root", 20 * MS),
    "triton": ("spin_triton", 2 * MS),
}
# Another run of the same kernel meets other clocks and caches.
PROFILER_SLACK_NS, PROFILER_SLACK_SHARE = 5 * US, 0.1
TRAINING_STEPS = 30


def source_line(site: Optional[Json]) -> str:
    """The text at a site in one of the kit's programs."""
    path = PROGRAMS / Path(site["file"]).name if site and site["line"] else None
    return path.read_text().splitlines()[site["line"] - 1] if path and path.exists() else ""


def last_spans(outcome: Json) -> dict[str, Json]:
    return {span["route"]: span for span in outcome["spans"]}


def check_route(check: Check, trace: Trace, route: str, span: Json) -> list[Json]:
    """Returns the operations that its sync absorbed."""
    waits = trace.waits(span["start_ns"], span["end_ns"])
    if len(waits) != 1:
        check.expect(False, f"{route}: one sync gave the waits {[wait['api'] for wait in waits]}")
        return []
    (wait,) = waits
    ops = [op for op in wait["absorbed"] if op["name"] != "spin_ahead"]
    check.expect(ops, f"{route}: its sync absorbed none of its work")
    if route in KNOWN_LENGTHS:
        name, true_ns = KNOWN_LENGTHS[route]
        ns = absorbed_ns(wait)[name]
        check.expect(is_length(ns, true_ns), f"{route}: {name} of {true_ns} ns is given {ns}")
    if check.host.has_bpf and not route.startswith("driver"):
        functions = {op["site"] and op["site"]["function"].split(".")[-1] for op in ops}
        check.expect(functions <= {f"by_{route}"}, f"{route}: launched from {functions}")
    return ops


def check_spans(check: Check, trace: Trace, outcome: Json) -> dict[str, list[int]]:
    """Returns the lengths of each route's kernels."""
    check.parts_not_run.update(outcome["broken"])
    kernels = [each for each in read_slices(trace.export(".pftrace")) if each.category == "kernel"]
    lengths = {}
    for route, span in last_spans(outcome).items():
        if not span["in_time"]:
            check.parts_not_run[route] = "its launches never returned ahead of the GPU"
            continue
        ops = check_route(check, trace, route, span)
        check.figures[route] = [f"{(op['name'] or '')[:80]} {op['ns']} ns" for op in ops]
        lengths[route] = sorted(
            kernel.end_ns - kernel.start_ns
            for kernel in kernels
            if span["start_ns"] <= kernel.start_ns <= span["end_ns"] and kernel.name != "spin_ahead"
        )
    return lengths


def check_routes(check: Check) -> None:
    torch = "torch" not in check.host.lacks
    if not torch:
        check.parts_not_run["torch"] = check.host.lacks["torch"]
    trace = check.trace(check.host.program("routes.py", *["torch"] * torch, torch=torch))
    trace.tracer.tell()
    outcome = trace.tracer.result()
    check.host.kernel_times = check_spans(check, trace.finish(), outcome)
    trace.expect_all_explained()


def profiled_lengths(events: list[Json], spans: list[Json]) -> dict[str, list[int]]:
    """Each span's kernels are those between its long kernel and the next."""
    groups: list[list[int]] = []
    kernels = (event for event in events if event.get("cat", "").lower() == "kernel")
    for kernel in sorted(kernels, key=lambda kernel: float(kernel["ts"])):
        if kernel["name"].startswith("spin_ahead"):
            groups.append([])
        elif groups:
            groups[-1].append(round(float(kernel["dur"]) * US))
    if len(groups) != len(spans):
        raise NotRun(f"torch.profiler saw {len(groups)} of the {len(spans)} marking kernels")
    return {span["route"]: sorted(group) for span, group in zip(spans, groups)}


def check_import(check: Check, path: Path, events: list[Json]) -> None:
    categories = Counter(event.get("cat") for event in events)
    if not categories["cuda_runtime"]:
        check.parts_not_run["import"] = "torch.profiler recorded no CUDA call"
        return
    report = json.loads(check.run("import", [TRACER, "report", path, "--json"]).stdout)
    timed = sum(process["device_ops"] for process in report["processes"])
    check.expect(timed >= categories["kernel"], f"its trace imports as only {timed} operations")


def is_close(ours_ns: int, theirs_ns: int) -> bool:
    return abs(ours_ns - theirs_ns) <= PROFILER_SLACK_NS + PROFILER_SLACK_SHARE * theirs_ns


def compare_with_profiler(check: Check) -> None:
    """In a process of its own, since CUPTI serves one tool at a time."""
    path = check.directory / "profile.json"
    job = check.start("routes", check.host.program("routes.py", "torch", torch=True))
    job.tell(f"profile {path}")
    spans = job.result()["spans"]
    job.finish()
    events = json.loads(path.read_bytes())["traceEvents"]
    check_import(check, path, events)
    by_route = profiled_lengths(events, spans)
    if not check.host.kernel_times:
        raise NotRun("the check `routes` gave no kernel times to compare")
    for route, ours in check.host.kernel_times.items():
        theirs = by_route.get(route, [])
        check.figures[route] = {"ours_ns": ours, "profiler_ns": theirs}
        same = len(ours) == len(theirs) and all(map(is_close, ours, theirs))
        check.expect(same, f"{route}: we have kernels of {ours} ns, and torch.profiler {theirs}")


def check_training(check: Check) -> None:
    trace = check.trace(check.host.program("train.py", TRAINING_STEPS, torch=True)).finish()
    check.figures.update({key: trace.process[key] for key in ("totals", "device_ops", "calls")})
    syncs = [wait for wait in trace.waits() if wait["api"].endswith("StreamSynchronize")]
    check.expect(len(syncs) >= TRAINING_STEPS, f"{len(syncs)} syncs in {TRAINING_STEPS} steps")
    trace.expect_all_explained()
    if not check.host.has_bpf:
        check.parts_not_run["lines"] = check.host.lacks["bpf"]
        return
    at_item = sum("loss.item()" in source_line(wait["site"]) for wait in syncs)
    check.expect(at_item == TRAINING_STEPS, f"{at_item} of the syncs are at loss.item()")
    rows = trace.read("--by", "line")["by"]["rows"]
    for text in ("self.first(x)", "cross_entropy", "loss.backward()", "optimizer.step()"):
        ops = sum(row["ops"] or 0 for row in rows if text in source_line(row["site"]))
        check.expect(ops >= TRAINING_STEPS, f"the line with {text} has {ops} operations")


def check_ranks_with_workers(check: Check) -> None:
    trace = check.trace(check.host.program("ranks_with_workers.py", 4, 8, torch=True)).finish()
    report = json.loads(check.run("report", [TRACER, "report", trace.recording, "--json"]).stdout)
    ranks = sorted(str(process["rank"]) for process in report["processes"])
    check.expect(ranks == list("0123"), f"the ranks are {ranks}")
    caveats = {process["caveat"] for process in report["processes"]} - {None}
    check.expect(not caveats or not check.host.has_bpf, f"there are caveats: {caveats}")


def ask_profiler_second(check: Check) -> None:
    """The profiler must get CUPTI, and the report must say so."""
    command = check.host.program("routes.py", "torch", torch=True)
    trace, path = check.trace(command), check.host.scratch / "second.json"
    outcomes = {}
    for stage, line in (("before", ""), ("during", f"profile {path}"), ("after", "")):
        trace.tracer.tell(line)
        outcomes[stage] = trace.tracer.result()["spans"]
    trace.tracer.finish()
    trace.process = trace.read("--waits")
    events = json.loads(path.read_bytes())["traceEvents"]
    seen = sum(event.get("cat", "").lower() == "kernel" for event in events)
    check.answer("profiler", f"started during a trace, it saw {seen} kernels, and the job went on")
    check.expect(seen > 0, "started during a trace, torch.profiler saw no kernel")
    for stage, spans in outcomes.items():
        waits = [trace.waits(span["start_ns"], span["end_ns"]) for span in spans]
        explained = sum(any(wait["device_work_ns"] for wait in some) for some in waits)
        text = f"{stage} it, {explained} of our {len(spans)} syncs had device times"
        check.answer("profiler", text)
        told = trace.process["caveat"] or trace.process["lost"]
        check.expect(explained == len(spans) or told, f"{text}, and the report does not say why")
