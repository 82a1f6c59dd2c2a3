// SPDX-License-Identifier: BSD-2-Clause
/* Shared by probes.c and probes_link.c, and by nothing else. */
#pragma once

#include "base/map.h"
#include "capture/probes/probes.h"

#include <probes.skel.h>

struct probes {
	struct probe_options options;
	struct probes_bpf *bpf;
	struct event_ring *ring;
	probe_handler *handler;
	void *context;
	uint32_t python_programs;
	struct map gate_owners;
	ARRAY(uint32_t) free_gates;
	bool uprobe_multi;
	enum {
		SECCOMP_UNTESTED,
		SECCOMP_SAFE,
		SECCOMP_KILLS
	} return_probes;
};
