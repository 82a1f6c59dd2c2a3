// SPDX-License-Identifier: BSD-2-Clause
/* Steps from a frame to its caller, over a copy of the stack, by rules boiled down from the CFI. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#include "probe_events.h"

enum unwind_base {
	UNWIND_NONE, /* no rule: the stack ends here. For a register: it is unchanged */
	UNWIND_SP,
	UNWIND_FP,
	UNWIND_CFA,
};

struct unwind_place {
	int32_t offset;
	uint8_t base;
};

struct unwind_rule {
	struct unwind_place cfa, return_address, fp;
	bool cfa_is_stored; /* at that place, as in a function that realigns its stack */
};

struct unwinder {
	uint64_t pc; /* a return address */
	uint64_t sp, fp;
	const uint8_t *bytes;
	uint64_t bytes_at;
	size_t size;
};

/* cfi may be NULL. */
struct unwind_rule unwind_rule_at(Dwarf_CFI *cfi, uint64_t address);

/* Both return false where there is no further frame to be sure of. */
bool unwind_start(struct unwinder *unwinder, const struct native_stack *stack, size_t copied);
bool unwind_step(struct unwinder *unwinder, const struct unwind_rule *rule);
