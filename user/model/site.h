// SPDX-License-Identifier: BSD-2-Clause
/*
 * Chooses the one frame of a stack that a call is charged to. Stacks are kept whole, so the choice
 * is made anew by each report.
 */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "model/stack_role.h"

/* No source lists more lines for a kernel, but a made-up recording could. */
#define FUSED_MAX 32

/* The place in the program that a call is charged to. An operator or a range has no file. */
struct site {
	uint32_t function; /* string */
	uint32_t file;	   /* string, or 0 */
	uint32_t line;
	uint32_t
		caller; /* for a library's line, the site of its nearest caller in own code; or 0 */
	/* The rest is 0 but in a site that tells device work apart more finely than its line does.
	 */
	uint32_t plain;	  /* the same site without these */
	uint32_t forward; /* of a backward pass: the site of the forward operation */
	uint32_t fused; /* of a compiled kernel: a site for another of its lines, which has the next
			 */
	uint32_t called_from; /* of a line of the user's: the nearest such line that led to it */
};

/* Where the work that a stack launched comes from, besides the stack's site. Each may be 0. */
struct provenance {
	uint32_t captured_at;	/* site, of a graph's node */
	uint32_t forward;	/* site, of a backward pass */
	uint32_t fused;		/* as a site's */
	uint32_t autograd_node; /* string */
	uint32_t operator_name; /* string: the outermost, which may be that node */
	const char *module;	/* the innermost's path or class. Equal names are equal pointers */
	bool hides_modules;	/* as a backward pass and compiled code do */
	/* The site that the work is charged to: where it was captured, or with its other lines. */
	uint32_t line;
	uint32_t work; /* the same, with called_from */
};

/* A package whose frames are preferred to all others. */
struct user_package {
	const char *name;
	bool seen;
};

/* All zero makes the default choice. */
struct site_chooser {
	ARRAY(struct user_package) user_code; /* set before the first frame */
	ARRAY(struct stack_choice) stacks;
	ARRAY(uint8_t) file_ranks; /* by string id */
	struct map site_ids;
	struct map graph_breaks; /* by file and line */
	struct stack_roles roles;
};

struct catalog;

/* Follows the frame's own entry into the catalog. */
void site_add_frame(struct catalog *catalog, const struct frame *frame);
void site_chooser_free(struct site_chooser *chooser);

/* The id of a stack's site, or 0. Stacks that lead to the same place share it. */
uint32_t catalog_site_of(const struct catalog *catalog, uint32_t stack);
/* Whether that is a library's line, or a function with no line. */
bool catalog_site_is_library(const struct catalog *catalog, uint32_t stack);
/* Whether it is a line of the user's own. */
bool catalog_site_is_own(const struct catalog *catalog, uint32_t stack);
/* Whether the frame itself lies in a file that is not the user's. */
bool catalog_frame_is_of_library(const struct catalog *catalog, uint32_t frame);
/* Whether torch.compile was seen to end a graph at the site's line, and to resume after it. */
bool catalog_site_breaks_graph(const struct catalog *catalog, uint32_t site);
/* It holds until the next record. */
const struct provenance *catalog_provenance_of(const struct catalog *catalog, uint32_t stack);
/* Whether the frame tells of an earlier call: a capture, or a forward operation. */
bool catalog_frame_is_earlier(const struct catalog *catalog, uint32_t frame);
/* The name of the innermost range around a stack, as a string id; or 0. */
uint32_t catalog_range_of(const struct catalog *catalog, uint32_t stack);
/* Whether that 0 means that the range was lost, and not that there was none. */
bool catalog_range_is_unknown(const struct catalog *catalog, uint32_t stack);
