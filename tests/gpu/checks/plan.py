# SPDX-License-Identifier: BSD-2-Clause
"""The checks, most valuable first. The limits allow for a host whose disk is cold."""

from functools import partial

import attaching
import attribution
import cost
import driver_facts
import host
import native
import observed
import pytorch
from check import Entry

PREPARATIONS = ("host", "gpu", "cupti", "bpf")
CUPTI = ("gpu", "cupti")
TORCH = ("gpu", "torch")
FIRST_SCENARIO, *OTHER_SCENARIOS = (
    Entry(f"scenario.{name}", partial(attribution.check_scenario, name), 20, CUPTI)
    for name in attribution.SCENARIOS
)

PLAN = [
    Entry("host", host.describe, 20, ()),
    Entry("gpu", host.find_gpu, 40, ()),
    Entry("cupti", host.find_cupti, 40),
    Entry("bpf", host.find_bpf, 40),
    FIRST_SCENARIO,
    Entry("driver_threads", driver_facts.check_thread_names, 5),
    Entry("observed.driver", partial(observed.check_join, False), 25, CUPTI),
    Entry("torch", host.find_torch, 75),
    Entry("routes", pytorch.check_routes, 60, CUPTI),
    Entry("observed.torch", partial(observed.check_join, True), 40, TORCH),
    Entry("profiler.times", pytorch.compare_with_profiler, 40, (*TORCH, "routes")),
    Entry("blocking.driver", driver_facts.ask_what_blocks, 20),
    Entry("cost.launch", cost.measure_launches, 60, CUPTI),
    Entry("attach.driver", attaching.check_busy_job, 60, (*CUPTI, "bpf")),
    Entry("attach.torch", attaching.check_routes_job, 45, (*TORCH, "bpf")),
    Entry("training", pytorch.check_training, 40, TORCH),
    *OTHER_SCENARIOS,
    Entry("agent_alone", attribution.check_agent_alone, 20, CUPTI),
    Entry("blocking.traced", driver_facts.check_blocking_traced, 20, CUPTI),
    Entry("records", observed.ask_for_order_records, 20, CUPTI),
    Entry("nvcc.shared", partial(native.check_program, "shared"), 40, CUPTI),
    Entry("nvcc.static", partial(native.check_program, "static"), 40, CUPTI),
    Entry("profiler.first", attaching.ask_profiler_first, 40, (*TORCH, "bpf")),
    Entry("profiler.second", pytorch.ask_profiler_second, 40, TORCH),
    Entry("workers", pytorch.check_ranks_with_workers, 90, TORCH),
    Entry("cost.torch", cost.measure_training, 60, (*TORCH, "bpf")),
    Entry("skew", observed.measure_skew, float("inf"), CUPTI),
]
