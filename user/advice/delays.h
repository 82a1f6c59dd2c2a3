// SPDX-License-Identifier: BSD-2-Clause
/* Findings about what the host does between its calls: loading, collecting garbage and the like. */
#pragma once

#include "advice/plan.h"

/* Notes each delay in its process's journal. */
struct delay_listener advice_delay_listener(struct collector *collector);

/* What removing all the delays of an idle cause gains. Returns false if no whole replay tells. */
bool advice_gain_without_cause(const struct assessment *assessment, const struct savings *savings,
			       unsigned int cause, uint64_t *ns);

void advice_find_delays(const struct assessment *assessment, const struct catalog *catalog,
			const struct savings *savings, struct candidates *candidates);
/* Whether the host slept between polls of the GPU, which no CUDA call shows as a wait. */
bool advice_sleeps_for_gpu(const struct assessment *assessment);
/* Of a finding with a cause: the call that all its time is in, if its line has only a part; or 0.
 */
uint32_t advice_enclosing_call(const struct finding *finding);
/* Of a finding with a cause: its line's caller, if the line has a like finding from another; or 0.
 */
uint32_t advice_telling_caller(const struct finding *finding);
