// SPDX-License-Identifier: BSD-2-Clause
#include "capture/probes/trap_cost.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"
#include "capture/probes/links.h"
#include "model/cuda_call.h"

#define ROUNDS 16
#define CALLS_PER_ROUND 32
/* A real call has arguments to read and finds the caches cold, as tests/bench shows. */
#define REAL_CALL_FACTOR 2
#define COLD_ROUNDS 5

void trap_cost_subject(void);

#ifdef __x86_64__
/* It begins as the driver's functions do at their probes: with an instruction that is emulated. */
__asm__(".pushsection .text\n"
	"trap_cost_subject: push %rbp; pop %rbp; ret\n"
	".popsection");
#else
__attribute__((noinline)) void trap_cost_subject(void)
{
	__asm__ volatile("nop");
}
#endif

/* The program itself comes first. */
static int find_subject(struct dl_phdr_info *program, size_t size, void *context)
{
	uintptr_t address = (uintptr_t)trap_cost_subject - program->dlpi_addr;
	struct probe_site *site = context;

	for (int i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &program->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			site->offset = address - segment->p_vaddr + segment->p_offset;
	}
	return 1;
}

/* The best round, since anything else that runs can only add to one. */
static uint64_t time_subject(void)
{
	uint64_t least_ns = TIME_NEVER;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start_ns = clock_now_ns(), took_ns;

		for (int i = 0; i < CALLS_PER_ROUND; i++)
			trap_cost_subject();
		took_ns = clock_now_ns() - start_ns;
		least_ns = MIN(least_ns, took_ns);
	}
	return least_ns / CALLS_PER_ROUND;
}

/* The median, since the caches cool by chance. */
static uint64_t time_cold_subject(void)
{
	const struct timespec pause = clock_timespec(TRAP_COOLS_NS);
	uint64_t took_ns[COLD_ROUNDS];

	for (int round = 0; round < COLD_ROUNDS; round++) {
		uint64_t start_ns;

		nanosleep(&pause, NULL);
		start_ns = clock_now_ns();
		trap_cost_subject();
		took_ns[round] = clock_now_ns() - start_ns;
	}
	qsort(took_ns, COLD_ROUNDS, sizeof(*took_ns), compare_u64);
	return took_ns[COLD_ROUNDS / 2];
}

static int probe_subject(struct link_owner owner, uint64_t *trap_ns, uint64_t *cold_trap_ns)
{
	/* A call with one trap and no stack. We are not followed, so its events are passed over. */
	struct probe_site site = { .api = cuda_call_find("cuCtxSetCurrent") };
	struct probe_sites sites = { { &site, 1 } };
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC), error;
	struct probe_links links = { 0 };

	if (fd < 0)
		return -errno;
	dl_iterate_phdr(find_subject, &site);
	error = site.offset ? links_add_calls(owner, fd, &sites, &links, NULL) : -ENOEXEC;
	if (!error)
		*trap_ns = REAL_CALL_FACTOR * time_subject();
	if (!error && cold_trap_ns)
		*cold_trap_ns = time_cold_subject();
	probe_links_close(&links);
	close(fd);
	return error;
}

int trap_cost_measure(struct probes *probes, uint64_t *trap_ns)
{
	struct link_owner owner = { probes, getpid(), probes_add_gate(probes) };
	int error;

	probes_gate(probes, owner.gate)->level = GATE_ALL;
	error = probe_subject(owner, trap_ns, NULL);
	probes_remove_gate(probes, owner.gate);
	return error;
}

int trap_cost_measure_bare(struct probes *probes, struct trap_cost *cost)
{
	int error;

	probes_set_stopped(probes, true);
	error = probe_subject((struct link_owner){ probes, getpid() }, &cost->warm_ns,
			      &cost->cold_ns);
	cost->cold_ns = MAX(cost->cold_ns, cost->warm_ns);
	probes_set_stopped(probes, false);
	return error;
}
