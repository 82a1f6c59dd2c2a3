// SPDX-License-Identifier: BSD-2-Clause
#pragma once

#include <stdint.h>

/* What a stack event says of the calls that name it. Any of these may be 0. */
struct resolved_stack {
	uint32_t frame;	 /* the innermost */
	uint32_t kernel; /* string: the one whose launch stub was on the stack */
	uint64_t waiter; /* the pthread_t of the thread that this one works for */
};
