// SPDX-License-Identifier: BSD-2-Clause
/* Tells the kinds of time inside a DataLoader apart, by the names of PyTorch's functions. */
#pragma once

#include "analysis/replay/delays.h"

enum delay_kind loader_delay_kind(const struct catalog *catalog, const struct idle_piece *piece,
				  struct loader_epoch *epoch);
/* An epoch's start counts once, although calls divide it and each new worker is waited for. */
bool loader_delay_counts(struct loader_epoch *epoch, enum delay_kind kind,
			 const struct idle_piece *piece);
bool loader_delay_is_worker(const struct catalog *catalog, uint32_t stack);
enum loader_place loader_delay_place(const struct catalog *catalog, const struct idle_piece *piece);
/* The line that asks the loader for a batch; with no lines, its own range. */
uint32_t loader_delay_site(const struct catalog *catalog, uint32_t stack);
/* Whether it waits for a batch that workers make at their own pace. */
bool loader_delay_awaits_batch(const struct catalog *catalog, const struct idle_piece *piece,
			       enum loader_place place);
