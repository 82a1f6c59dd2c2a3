// SPDX-License-Identifier: BSD-2-Clause
/*
 * The path that -o names, and what may be done to the files there. Only an earlier output of ours
 * is ever replaced, and only by renaming a new one over it. Every step is taken with the rights of
 * the user behind sudo.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct output_kind {
	const char *name; /* as in "is not a recording" */
	/* Whether a file that starts so is one that we wrote. A NUL follows the bytes. */
	bool (*recognise)(const void *start, size_t size);
	bool keeps_old; /* the one that is replaced becomes FILE.old */
};

struct output_path;

/* Keeps other tracers from the path. Logs why it may not be written, and returns NULL. */
struct output_path *output_path_claim(const char *path, const struct output_kind *kind);

/*
 * The descriptor to write to, which stays the claim's, or a negative errno. It is the path's own
 * file if that holds nothing, and else a draft beside it. Call it once.
 */
int output_path_begin(struct output_path *claim);
/* Whether the path holds something that the new output has not taken the place of. */
bool output_path_has_earlier(const struct output_path *claim);
/* Gives a draft the path's name. Logs a failure, after which the draft stays under its own. */
int output_path_publish(struct output_path *claim);

/* Takes back what was written to the path's own file. */
void output_path_take_back(struct output_path *claim);

/* Whether writing here would change or replace that file. */
bool output_path_affects(const struct output_path *claim, const char *path);

/* Removes a draft that was not published, and a new file that is still empty. */
void output_path_release(struct output_path *claim);
