// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include "analysis/breakdown.h"
#include "base/array.h"
#include "model/cut.h"

#define EXIT_USAGE 2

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
	bool runtime_api;
	bool no_stacks;
	bool no_bpf;
	bool inject;
	bool no_inject;
	const char *cupti_path;
	bool no_finalize;
	bool no_uprobe_multi;
	bool no_return_probes;

	ARRAY(const char *) inputs;
	struct selection selection;
	bool around_worst;

	ARRAY(const char *) outputs;
	ARRAY(const char *) user_code;
	enum grouping by;
	enum measure weight;
	unsigned int top;
	bool json;
	bool list_waits;
};

/* Exits on --help and on bad usage. */
void options_parse(struct options *options, int argc, char **argv);
void options_free(struct options *options);
