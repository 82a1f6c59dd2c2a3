// SPDX-License-Identifier: BSD-2-Clause
/*
 * Splits each wait into pieces, in two stages. What its awaited work did is known as soon as its
 * call is resolved. What else the GPU ran is known only once the wait has settled, and until then
 * it is kept here. Waits are told in the order of their ends.
 */
#pragma once

#include "analysis/neighbours.h"
#include "analysis/split.h"
#include "model/catalog.h"
#include "resolve/resolver.h"

/* Its owner sets the first two fields, and zeroes the rest. */
struct attribution {
	const struct catalog *catalog;
	struct gpu_timelines *gpus;
	struct heap unsettled;
	/* Scratch space, kept between waits. */
	struct splitter splitter;
	struct piece_list pieces, spare;
	struct shared_span_list shared;
};

/* Sets resolved->ending. Returns the wait's origin, which stays put until the wait is told. */
struct wait_origin *attribution_add(struct attribution *attribution, struct resolved_call *resolved,
				    const struct awaited_work *awaited);

/* The process of the next wait to be told, if that ended by final_ns; else 0. */
uint32_t attribution_next_process(const struct attribution *attribution, uint64_t final_ns);
/* What else that process ran is known up to known_until_ns. */
void attribution_tell_next(struct attribution *attribution, struct observer *observer,
			   uint64_t known_until_ns);
/* The earliest start of a wait that is not yet told; or TIME_NEVER. */
uint64_t attribution_needed_from_ns(const struct attribution *attribution);

/* Every wait must have been told. */
void attribution_free(struct attribution *attribution);
