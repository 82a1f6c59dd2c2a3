// SPDX-License-Identifier: BSD-2-Clause
#include "output/wording.h"

#include "base/text.h"

char *wording_site(const struct catalog *catalog, uint32_t id)
{
	const struct site *site = catalog_site(catalog, id);
	const char *function = catalog_text(catalog, site->function);
	const char *file = text_file_name(catalog_text(catalog, site->file));

	if (!site->file)
		return alloc_string(function);
	return alloc_printf("%s:%u %s", file, site->line, function);
}

char *wording_process(const struct catalog *catalog, uint32_t id)
{
	const struct process *process = catalog_process(catalog, id);
	char *rank = process->rank == RANK_NONE ? alloc_string("") :
						  alloc_printf(", rank %u", process->rank);
	char *text = alloc_printf("%s (pid %u%s%s%.12s)", catalog_text(catalog, process->name),
				  process->pid, rank, process->container ? ", container " : "",
				  catalog_text(catalog, process->container));

	free(rank);
	return text;
}

char *wording_thread(const struct catalog *catalog, uint32_t process, uint32_t tid)
{
	const char *name = catalog_thread_name(catalog, process, tid);

	if (tid == catalog_process(catalog, process)->pid)
		return alloc_string("the main thread");
	return name ? alloc_printf("thread %u (%s)", tid, name) : alloc_printf("thread %u", tid);
}

const char *wording_cause(const struct wait_place *place)
{
	if (place->direction == COPY_TO_HOST)
		return "copy to host";
	if (place->direction == COPY_TO_DEVICE)
		return "copy to device";
	switch (place->cause) {
	case WAIT_POLLING:
		return "polling";
	case WAIT_QUEUE_FULL:
		return "queue full";
	case WAIT_BLOCKING_LAUNCH:
		return "blocking launch";
	case WAIT_IMPLICIT:
		return "held up by running work";
	default:
		return NULL;
	}
}
