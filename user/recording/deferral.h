// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stands before a sink that may be slower than its source. Records pass straight through while
 * there is time for them. The rest wait in memory, packed as in a recording, and follow in order.
 */
#pragma once

#include "model/record.h"

struct deferral;

/* Past bytes_max the oldest are passed on, however late that makes the source. */
struct deferral *deferral_new(struct sink *next, size_t bytes_max);
struct sink *deferral_sink(struct deferral *deferral);
/* Records that come after this time wait. At first there is no deadline. */
void deferral_set_deadline(struct deferral *deferral, uint64_t deadline_ns);
/* Passes on some of those that wait, and more until the deadline. */
void deferral_catch_up(struct deferral *deferral);
/* How many wait. */
size_t deferral_length(const struct deferral *deferral);
void deferral_free(struct deferral *deferral);
