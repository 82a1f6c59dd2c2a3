// SPDX-License-Identifier: BSD-2-Clause
/*
 * Remembers the definitions in a stream of records, so that consumers can look ids up. All the
 * text that it hands out is printable, and holds until the catalog is freed. Pointers to the other
 * definitions hold until the next record.
 */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "model/record.h"
#include "model/site.h"
#include "model/string_pool.h"

struct catalog_string {
	char *text;
	char *demangled; /* this and the rest are made at first use */
	const char *label;
	bool communicates;
	enum collective_operation operation;
};

struct catalog {
	struct trace trace;
	uint64_t end_ns;		/* 0 until the END record */
	struct job_failure job_failure; /* its pid is 0 if there was none */
	ARRAY(struct process_failure) process_failures;
	ARRAY(struct catalog_string) strings;
	ARRAY(struct frame) frames;
	ARRAY(struct process) processes;
	ARRAY(struct gpu) gpus;
	ARRAY(struct stream) streams;
	ARRAY(struct site) sites;
	ARRAY(struct evidence) evidence;
	ARRAY(struct nccl_call) nccl_calls;
	ARRAY(struct process_gaps) gaps;     /* by process id */
	ARRAY(struct announced) collectives; /* by process id */
	uint32_t host;			     /* string: of the latest process that has one */
	bool has_several_hosts;
	struct site_chooser chooser;
	struct map sources;
	struct map threads;
	struct string_pool labels;
};

void catalog_put(struct catalog *catalog, const struct record *record);
bool catalog_has_open_wait(const struct catalog *catalog, uint32_t process);
/* NULL unless it is known not to have succeeded. */
const struct process_failure *catalog_failure(const struct catalog *catalog, uint32_t process);
void catalog_free(struct catalog *catalog);

/* Id 0 gives "". */
const char *catalog_text(const struct catalog *catalog, uint32_t string);
const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id);
/* NULL if the thread has no known name. */
const char *catalog_thread_name(const struct catalog *catalog, uint32_t process, uint32_t tid);

/* A process's gaps so far, in order; NULL past the last. */
const struct gap *catalog_gap(const struct catalog *catalog, uint32_t process, size_t index);
/* How much of the time before this lies in them. */
uint64_t catalog_unrecorded_before(const struct catalog *catalog, uint32_t process,
				   uint64_t time_ns);

/* How much of a span lies in a process's gaps, and so counts towards nothing. */
static inline uint64_t catalog_unrecorded_ns(const struct catalog *catalog, uint32_t process,
					     uint64_t start_ns, uint64_t end_ns)
{
	if (likely(!catalog->gaps.count) || end_ns <= start_ns)
		return 0;
	return catalog_unrecorded_before(catalog, process, end_ns) -
	       catalog_unrecorded_before(catalog, process, start_ns);
}

/* The text of a site's line, if the trace holds it; else NULL. It holds until the next record. */
const char *catalog_source(const struct catalog *catalog, const struct site *site);

__attribute__((cold)) void catalog_name_kernel(struct catalog *catalog,
					       struct catalog_string *string);

static inline const struct catalog_string *catalog_kernel_names(struct catalog *catalog,
								uint32_t id)
{
	struct catalog_string *string = &catalog->strings.items[id - 1];

	if (!string->demangled)
		catalog_name_kernel(catalog, string);
	return string;
}

/* A kernel's demangled name, or what kind of copy or memset it is. */
const char *catalog_op_name(struct catalog *catalog, const struct op *op);
/* The same, shortened for display. Equal labels are the same pointer. */
const char *catalog_op_label(struct catalog *catalog, const struct op *op);

/* Whether it is a kernel that communicates. If so, sets what its name says that it does. */
static inline bool catalog_op_communicates(struct catalog *catalog, const struct op *op,
					   enum collective_operation *operation)
{
	const struct catalog_string *names =
		op->name ? catalog_kernel_names(catalog, op->name) : NULL;

	if (names && operation)
		*operation = names->operation;
	return names && names->communicates;
}

/* The COLLECTIVE records of the call in hand, in the order of their operations. */
const struct collective *catalog_collectives(const struct catalog *catalog, const struct call *call,
					     size_t *count);

/* "cudaMemcpyAsync + cudaStreamSynchronize", as a new string; copy_api may be 0. */
char *catalog_calls(const struct catalog *catalog, uint32_t copy_api, uint32_t api);

static inline const struct process *catalog_process(const struct catalog *catalog, uint32_t id)
{
	return &catalog->processes.items[id - 1];
}

static inline const struct gpu *catalog_gpu(const struct catalog *catalog, uint32_t id)
{
	return &catalog->gpus.items[id - 1];
}

static inline const struct stream *catalog_stream(const struct catalog *catalog, uint32_t id)
{
	return &catalog->streams.items[id - 1];
}

static inline const struct site *catalog_site(const struct catalog *catalog, uint32_t id)
{
	return &catalog->sites.items[id - 1];
}
