// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <argp.h>

#include "analysis/breakdown.h"
#include "base/array.h"
#include "model/cut.h"

#define EXIT_USAGE 2
#define TOP_DEFAULT 8

enum command {
	COMMAND_TRACE,
	COMMAND_REPORT,
	COMMAND_EXPORT,
	COMMAND_DOCTOR,
};

/* Read-only once parsed. Its strings point into argv. */
struct options {
	enum command command;

	ARRAY(uint32_t) pids;
	bool host_wide;	       /* -a, or one of the next two */
	const char *container; /* the start of its id, or NULL */
	const char *cgroup;
	char **job; /* what follows "--", or NULL */
	uint64_t duration_ns;
	uint64_t delay_ns;
	uint64_t ring_size;
	bool probe_launches;
	bool runtime_api;
	bool no_stacks;
	bool no_idle_causes;
	bool no_bpf;
	bool inject;
	bool no_inject;
	const char *cupti_path;
	bool no_finalize;
	bool no_uprobe_multi;
	bool no_return_probes;

	ARRAY(const char *) inputs;
	struct selection selection;
	bool around_worst, around_slowest;

	ARRAY(const char *) outputs;
	ARRAY(const char *) user_code;
	const char *step; /* or NULL */
	enum grouping by;
	enum measure weight;
	unsigned int top;
	bool top_given;
	bool full;
	bool source_strings;
	bool json;
	bool list_waits;
	bool timeline;
	bool self_test;
};

/* --user-code and -v, for a command that has a parser of its own. Its input is struct options. */
extern const struct argp options_common;

struct options options_default(void);
/* Exits on --help and on bad usage. */
void options_parse(struct options *options, int argc, char **argv);
void options_free(struct options *options);

/* For the commands that have a parser of their own. Each exits on bad usage. */
uint64_t options_parse_time(struct argp_state *state, const char *text);
uint64_t options_parse_count(struct argp_state *state, const char *text, const char *what,
			     uint64_t least, uint64_t most);
/* The index of a word in a list, which may have gaps. */
int options_parse_word(struct argp_state *state, const char *text, const char *const *words,
		       int count, const char *remedy);
void options_parse_pids(struct argp_state *state, struct options *options, char *list);
void options_parse_output(struct argp_state *state, struct options *options, const char *path);

enum scope_key {
	KEY_CONTAINER = 256,
	KEY_CGROUP,
};

void options_parse_scope(struct argp_state *state, struct options *options, int key,
			 const char *text);

/* The name of a given option that the agent alone cannot serve, or NULL. */
const char *options_needing_probes(const struct options *options);
