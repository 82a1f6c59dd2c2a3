// SPDX-License-Identifier: BSD-2-Clause
#include "steps/updates.h"

/* So many waits for kernels, before the first backward pass, may be another loop's. */
#define OTHER_LOOP_WAITS 3

/* The last of the optimizer's events after each backward pass. Before one, they only set it up. */
static struct positions find_updates(const struct step_window *window,
				     const struct extent_list *among)
{
	struct positions updates = { 0 };

	array_each(extent, &among->extents) {
		bool has_gradients = false, is_updating = false;

		for (uint32_t at = extent->first; at < extent->end; at++) {
			uint32_t clues = window_type_at(window, at)->clues;

			if (!(clues & CLUES_OF_UPDATE)) {
				has_gradients |= clues & CLUE_BACKWARD;
			} else if (has_gradients) {
				array_push(&updates.at, at);
				has_gradients = false;
				is_updating = true;
			} else if (is_updating) {
				*array_last(&updates.at) = at;
			}
		}
	}
	return updates;
}

/* A few rounds that lack an update are steps that skipped it, as after an overflow. */
static bool often_lacks_update(const struct step_window *window, const struct positions *anchors)
{
	size_t with = 0, without = 0;

	for (size_t i = 1; i < anchors->at.count; i++) {
		struct extent round = { anchors->at.items[i - 1], anchors->at.items[i] };
		uint32_t clues = window_clues_in(window, round);

		with += !!(clues & CLUES_OF_UPDATE);
		without += (clues & CLUES_OF_TRAINING) == CLUE_BACKWARD;
	}
	return without && without * 2 >= with;
}

/* The events from the first of these up to and including the next waits. */
static struct extent through_waits(const struct step_window *window, struct extent events)
{
	uint32_t at = events.first;

	while (at < events.end && !event_is_wait(window_type_at(window, at)))
		at++;
	while (at < events.end && event_is_wait(window_type_at(window, at)))
		at++;
	return (struct extent){ events.first, at };
}

/* With no other step to compare it with, an evaluation between two updates would pass for one. */
static bool may_hold_other_loop(const struct step_window *window, struct extent events)
{
	uint32_t waits = 0;

	while (events.first < events.end) {
		struct extent part = through_waits(window, events);

		if (window_clues_in(window, part) & CLUE_BACKWARD)
			break;
		waits += window_kernels_in(window, part) != 0;
		events.first = part.end;
	}
	return waits >= OTHER_LOOP_WAITS;
}

bool updates_overrule(const struct step_window *window, const struct extent_list *among,
		      struct anchor *anchor)
{
	struct positions updates = find_updates(window, among);
	const uint32_t *at = updates.at.items;

	if (!updates.at.count || !often_lacks_update(window, &anchor->positions)) {
		array_free(&updates.at);
		return false;
	}
	if (updates.at.count == 1 ||
	    (updates.at.count == 2 &&
	     may_hold_other_loop(window, (struct extent){ at[0] + 1, at[1] })))
		updates.at.count = 0;
	array_free(&anchor->positions.at);
	*anchor = (struct anchor){ updates, STEPS_FROM_KERNELS, .closes = true,
				   .is_whole_pass = true };
	return true;
}

void updates_leave_out_training(const struct step_window *window, struct extent_list *among)
{
	struct extent_list kept = { 0 };

	array_each(rest, &among->extents) {
		while (rest->first < rest->end) {
			struct extent part = through_waits(window, *rest);

			rest->first = part.end;
			if (window_clues_in(window, part) & CLUES_OF_TRAINING)
				continue;
			if (kept.extents.count && array_last(&kept.extents)->end == part.first)
				array_last(&kept.extents)->end = part.end;
			else
				array_push(&kept.extents, part);
		}
	}
	array_free(&among->extents);
	*among = kept;
}
