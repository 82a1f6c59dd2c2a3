// SPDX-License-Identifier: BSD-2-Clause
#include "import/module_loads.h"

#include "model/cuda_call.h"

/* The calls of other threads that may begin between a call and its load. */
#define LOOK_BACK_MAX 64

bool module_load_is_named(const char *overhead)
{
	return !strcmp(overhead, "Runtime Triggered Module Loading") ||
	       !strcmp(overhead, "Lazy Function Loading");
}

/* Another thread's sync or poll can enclose a load by chance. */
static bool contains_load(const struct table_call *call, const struct table_load *load)
{
	return call->end_ns >= load->end_ns && !(call->import_flags & IMPORT_DROPPED) &&
	       !(call->flags & CALL_IMPLIED) && !call_kind_is_sync(call->kind) &&
	       !call_kind_is_poll(call->kind);
}

void module_loads_assign(struct table *table)
{
	struct table_call *calls = table->calls.items;

	array_each(load, &table->loads) {
		size_t begun =
			bisect(at, 0, table->calls.count, calls[at].start_ns <= load->start_ns);

		for (size_t back = 1; back <= MIN(begun, LOOK_BACK_MAX); back++) {
			if (contains_load(&calls[begun - back], load)) {
				calls[begun - back].flags |= CALL_LOADED_MODULE;
				break;
			}
		}
	}
}
