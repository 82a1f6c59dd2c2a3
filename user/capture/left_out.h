// SPDX-License-Identifier: BSD-2-Clause
/*
 * With no probes, a process is seen only if its agent is reached. This finds those of the traced
 * family that use CUDA all the same, by the driver's threads. It counts each as lost, and warns of
 * each reason once. All but the first function accept NULL.
 */
#pragma once

#include "capture/agent_session.h"

struct left_out;

/* Both must outlast it. */
struct left_out *left_out_new(const struct agent_settings *settings, struct sink *sink);
/* It is watched, and so are its descendants. */
void left_out_watch(struct left_out *left_out, uint32_t pid);
/* Its present program has a target, which counts its losses. */
void left_out_note_reached(struct left_out *left_out, uint32_t pid);
/*
 * Its agent has greeted us, but agent_link_open gave this error. Returns whether it is now counted;
 * one that has only ended is not.
 */
bool left_out_note_unreached(struct left_out *left_out, uint32_t pid, int link_error);
/* Call this in each tick, after the greetings were taken. It takes about a hundredth of a core. */
void left_out_poll(struct left_out *left_out);
/* Counts those that were still in doubt, and frees it. */
void left_out_finish(struct left_out *left_out);
