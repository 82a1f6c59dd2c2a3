// SPDX-License-Identifier: BSD-2-Clause
#include "capture/probes/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/fifo.h"
#include "base/log.h"
#include "capture/host/namespaces.h"
#include "capture/probes/closer.h"
#include "capture/probes/kernel_features.h"
#include "model/cuda_call.h"

#include <probes.skel.h>

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define SNAPSHOTS_AT_ONCE 64

struct free_gate {
	uint32_t number;
	uint64_t closer_count; /* its last owner's probes are among so many */
};

struct probes {
	struct probe_options options;
	struct probes_bpf *bpf;
	struct probes_bpf *for_perf; /* see load_for_perf; or NULL */
	struct event_ring *ring;
	probe_handler *handler;
	void *context;
	uint32_t python_programs;
	uint32_t gates_made;
	FIFO(struct free_gate) free_gates;
	enum {
		SECCOMP_UNTESTED,
		SECCOMP_SAFE,
		SECCOMP_KILLS
	} return_probes;
};

static struct bpf_program *uprobe_program(const struct probes_bpf *bpf, enum probe_program which)
{
	struct bpf_program *const programs[PROGRAM_COUNT] = {
		[PROGRAM_ENTRY] = bpf->progs.on_entry,
		[PROGRAM_RETURN] = bpf->progs.on_return,
		[PROGRAM_LOOKUP] = bpf->progs.on_lookup,
		[PROGRAM_LOOKUP_RETURN] = bpf->progs.on_lookup_return,
		[PROGRAM_RUNTIME_LAUNCH] = bpf->progs.on_runtime_launch,
		[PROGRAM_CODE_FREED] = bpf->progs.on_code_freed,
		[PROGRAM_COLLECTIVE] = bpf->progs.on_collective,
		[PROGRAM_AGENT_THREAD] = bpf->progs.on_agent_thread,
	};

	return programs[which];
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	return log_is_verbose() && level != LIBBPF_DEBUG ? vfprintf(stderr, format, args) : 0;
}

static void configure_scheduler(struct probes *probes)
{
	struct probes_bpf *bpf = probes->bpf;
	struct bpf_program *const programs[] = {
		bpf->progs.on_switch,	    bpf->progs.on_waking,    bpf->progs.on_timer,
		bpf->progs.profile_fork,    bpf->progs.profile_exec, bpf->progs.profile_exit,
		bpf->progs.send_with_stack,
	};
	bool wanted = !probes->options.no_idle_causes && !probes->options.no_stacks;
	struct utsname kernel;

	if (wanted && !uname(&kernel) && kernel_may_hang_on_samples(&kernel)) {
		log_warning(
			"the causes of idle time will be unknown: a bug in Linux %s could hang the machine if threads were sampled. Update to 6.1.37 or a later 6.1, or to 6.4 or later",
			kernel.release);
		wanted = false;
	}
	probes->options.no_idle_causes = !wanted;
	bpf->rodata->profiles_threads = wanted;
	for (size_t i = 0; i < LENGTH_OF(programs); i++)
		bpf_program__set_autoload(programs[i], wanted);
	if (!wanted)
		bpf_map__set_max_entries(bpf->maps.profiled_threads, 1);
}

static int set_stack_sender(const struct probes_bpf *bpf)
{
	int fd = bpf_program__fd(bpf->progs.send_with_stack);

	if (!bpf->rodata->profiles_threads)
		return 0;
	return bpf_map_update_elem(bpf_map__fd(bpf->maps.stack_sender), &(uint32_t){ 0 }, &fd,
				   BPF_ANY);
}

static void configure(struct probes *probes)
{
	struct probes_bpf *bpf = probes->bpf;
	struct stat namespace;

	for (size_t row = 0; row < cuda_call_count; row++)
		bpf->rodata->specs[row] = cuda_calls[row].spec;
	bpf->rodata->ring_size = MAX(probes->options.ring_size, (size_t)getpagesize());
	bpf_map__set_max_entries(bpf->maps.events, bpf->rodata->ring_size);
	if (!stat("/proc/self/ns/pid", &namespace) && namespace.st_ino != FIRST_PID_NAMESPACE)
		bpf->rodata->pid_namespace = namespace.st_ino;
	bpf->rodata->clock_offset_ns = namespaces_own_clock_offset_ns();
	bpf->rodata->take_stacks = !probes->options.no_stacks;
	bpf->rodata->host_wide = probes->options.mode == ATTACH_PER_LIBRARY;
	bpf->rodata->gated = probes->options.mode == ATTACH_GATED;
	bpf_program__set_autoload(bpf->progs.find_real_inode, !bpf->rodata->gated);
	bpf_program__set_autoattach(bpf->progs.find_real_inode, false);
	bpf_program__set_autoload(bpf->progs.take_snapshots,
				  bpf->rodata->gated || probes->options.takes_snapshots);
	bpf_program__set_autoattach(bpf->progs.take_snapshots, false);
	bpf->bss->loader_pid = getpid();
	configure_scheduler(probes);
	probes->options.no_uprobe_multi =
		probes->options.no_uprobe_multi || !kernel_has_uprobe_multi();
	if (!probes->options.no_uprobe_multi) {
		closer_allow_overlap();
		for (int which = 0; which < PROGRAM_COUNT; which++)
			bpf_program__set_expected_attach_type(
				uprobe_program(bpf, which),
				(enum bpf_attach_type)ATTACH_UPROBE_MULTI);
	}
	log_debug("attaching through %s",
		  probes->options.no_uprobe_multi ? "perf events" : "uprobe_multi");
}

static int load(struct probes *probes)
{
	int error;

	libbpf_set_print(print_libbpf);
	probes->bpf = probes_bpf__open();
	if (!probes->bpf)
		return -errno;
	configure(probes);
	error = probes_bpf__load(probes->bpf)	      ?:
			set_stack_sender(probes->bpf) ?:
							probes_bpf__attach(probes->bpf);
	if (error)
		return error;
	probes->ring = event_ring_new(bpf_map__fd(probes->bpf->maps.events),
				      probes->bpf->rodata->ring_size);
	return probes->ring ? 0 : -errno;
}

static void explain_failure(int error)
{
	if (geteuid() != 0)
		log_error(
			"tracing needs root; run it with sudo (report, export, -- COMMAND and -p on a process with the agent do not)");
	else if (error == -EPERM)
		log_error(
			"the kernel refuses BPF even to root; in a container, run it privileged, and on a host, check that lockdown is not set to confidentiality");
	else if (kernel_lacks_attach_cookies())
		log_error(
			KERNEL_LACKS_COOKIES
			". Trace one job with -p or -- COMMAND, which then use the agent alone, or update the kernel");
	else if (access(BTF_PATH, R_OK))
		log_error(
			"this kernel has no BTF (" BTF_PATH
			" is missing); boot one built with CONFIG_DEBUG_INFO_BTF=y, as Debian, Ubuntu and RHEL ship");
	else
		log_error(
			"cannot load the probes: %s; they need Linux 5.15 or later with uprobes, and -v shows the details",
			strerror(-error));
}

struct probes *probes_new(const struct probe_options *options, probe_handler *handler,
			  void *context)
{
	struct probes *probes = alloc_new(struct probes);
	int error;

	*probes = (struct probes){ .options = *options, .handler = handler, .context = context };
	error = load(probes);
	if (error && error != -EPERM && !probes->options.no_idle_causes) {
		int first_error = error;

		probes_bpf__destroy(probes->bpf);
		probes->options.no_idle_causes = true;
		error = load(probes);
		if (!error)
			log_warning(
				"cannot follow the scheduler: %s, so the causes of idle time are unknown. That needs Linux 6.1 or later, and -v shows the details",
				strerror(-first_error));
	}
	if (!error)
		return probes;
	explain_failure(error);
	probes_free(probes);
	return NULL;
}

static int set_verdict(struct probes *probes, uint32_t pid, uint8_t verdict, uint64_t when)
{
	return bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.followed), &pid, &verdict, when);
}

int probes_follow(struct probes *probes, uint32_t pid)
{
	return set_verdict(probes, pid, PROCESS_FOLLOWED, BPF_ANY);
}

bool probes_follows(const struct probes *probes, uint32_t pid)
{
	uint8_t verdict;

	return !bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.followed), &pid, &verdict) &&
	       verdict != PROCESS_IGNORED;
}

void probes_admit_newcomers(struct probes *probes)
{
	probes->bpf->bss->admits_newcomers = true;
}

void probes_ignore(struct probes *probes, uint32_t pid)
{
	set_verdict(probes, pid, PROCESS_IGNORED, BPF_EXIST);
}

void probes_keep_apart(struct probes *probes, uint32_t pid)
{
	set_verdict(probes, pid, PROCESS_LINKED_APART, BPF_EXIST);
}

/* Kernels before 6.1 ignore the task that is named, and go through every process. */
static int iterate(const struct bpf_program *program, union bpf_iter_link_info task,
		   struct thread_snapshots *written)
{
	LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &task,
		    .link_info_len = sizeof(task));
	struct bpf_link *link = bpf_program__attach_iter(program, &options);
	int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -errno, error = MIN(fd, 0);
	struct thread_snapshot some[SNAPSHOTS_AT_ONCE];
	ssize_t size;

	while (!error && (size = read(fd, some, sizeof(some)))) {
		error = size < 0 && errno != EAGAIN ? -errno : 0;
		for (ssize_t i = 0; written && i < size / (ssize_t)sizeof(*some); i++)
			array_push(&written->list, some[i]);
	}
	if (fd >= 0)
		close(fd);
	bpf_link__destroy(link);
	return error;
}

int probes_take_snapshots(struct probes *probes, uint32_t pid, struct thread_snapshots *snapshots)
{
	snapshots->list.count = 0;
	probes->bpf->bss->snapshot_pid = pid;
	return iterate(probes->bpf->progs.take_snapshots,
		       (union bpf_iter_link_info){ .task.pid = pid }, snapshots);
}

int probes_real_inode(struct probes *probes, int fd, uint64_t *inode)
{
	void *mapping = mmap(NULL, getpagesize(), PROT_NONE, MAP_PRIVATE, fd, 0);
	int error;

	if (mapping == MAP_FAILED)
		return -errno;
	probes->bpf->bss->asked_address = (uintptr_t)mapping;
	probes->bpf->bss->real_inode = 0;
	error = iterate(probes->bpf->progs.find_real_inode,
			(union bpf_iter_link_info){ .task.tid = getpid() }, NULL);
	munmap(mapping, getpagesize());
	*inode = probes->bpf->bss->real_inode;
	return error ?: *inode ? 0 : -EOPNOTSUPP;
}

bool probes_may_return(struct probes *probes, bool filtered)
{
	if (filtered && probes->return_probes == SECCOMP_UNTESTED) {
		probes->return_probes =
			kernel_filters_return_probes() ? SECCOMP_KILLS : SECCOMP_SAFE;
		log_debug("return probes are %s under seccomp",
			  probes->return_probes == SECCOMP_SAFE ? "safe" : "fatal");
	}
	return !probes->options.no_return_probes &&
	       (!filtered || probes->return_probes == SECCOMP_SAFE);
}

const struct probe_options *probes_options(const struct probes *probes)
{
	return &probes->options;
}

/* A program for uprobe_multi fits no perf event. These are the same again, on the same maps. */
static int load_for_perf(struct probes *probes)
{
	struct probes_bpf *copy = probes_bpf__open();
	struct bpf_map *map, *shared = NULL;
	struct bpf_program *program;
	int error = 0;

	if (!copy)
		return -errno;
	bpf_object__for_each_program(program, copy->obj)
		bpf_program__set_autoload(program, false);
	for (int which = 0; which < PROGRAM_COUNT; which++)
		bpf_program__set_autoload(uprobe_program(copy, which), true);
	bpf_object__for_each_map(map, copy->obj) {
		shared = bpf_object__next_map(probes->bpf->obj, shared);
		error = error ?: bpf_map__reuse_fd(map, bpf_map__fd(shared));
	}
	error = error ?: bpf_object__load(copy->obj);
	if (error)
		probes_bpf__destroy(copy);
	else
		probes->for_perf = copy;
	return error;
}

int probes_program_fd(struct probes *probes, enum probe_program program, bool multi)
{
	bool is_loaded = multi || probes->options.no_uprobe_multi;
	int error = is_loaded || probes->for_perf ? 0 : load_for_perf(probes);

	return error ?:
		       bpf_program__fd(
			       uprobe_program(is_loaded ? probes->bpf : probes->for_perf, program));
}

struct probe_gate *probes_gate(const struct probes *probes, uint32_t number)
{
	return &probes->bpf->bss->gates[number];
}

/*
 * Gate 0 is that of every probe with no gate. A gate rests until its last probes are gone: after an
 * exec they would see the same process's calls a second time.
 */
uint32_t probes_add_gate(struct probes *probes)
{
	const struct free_gate *oldest = fifo_oldest(&probes->free_gates);
	struct probe_gate *gate;
	uint32_t number;

	if (oldest && closer_has_closed(oldest->closer_count))
		number = fifo_pop(&probes->free_gates).number;
	else if (probes->gates_made < GATES_MAX - 1)
		number = ++probes->gates_made;
	else
		return 0;
	gate = probes_gate(probes, number);
	*gate = (struct probe_gate){ GATE_NOTHING, .generation = gate->generation + 1 };
	return number;
}

void probes_remove_gate(struct probes *probes, uint32_t number)
{
	probes_gate(probes, number)->level = GATE_NOTHING;
	fifo_push(&probes->free_gates, (struct free_gate){ number, closer_count() });
}

int probes_add_python(struct probes *probes, uint32_t pid, struct python_process process)
{
	process.program = ++probes->python_programs;
	return bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.python_processes), &pid, &process,
				   BPF_ANY);
}

void probes_remove_python(struct probes *probes, uint32_t pid)
{
	bpf_map_delete_elem(bpf_map__fd(probes->bpf->maps.python_processes), &pid);
}

struct taught_rules *probes_taught_rules(const struct probes *probes)
{
	return probes ? &probes->bpf->bss->taught_rules : NULL;
}

int probes_wake_fd(const struct probes *probes)
{
	return event_ring_wake_fd(probes->ring);
}

bool probes_drain(struct probes *probes)
{
	return event_ring_drain(probes->ring, probes->handler, probes->context);
}

void probes_set_stopped(struct probes *probes, bool stopped)
{
	__atomic_store_n(&probes->bpf->bss->stopped, stopped, __ATOMIC_SEQ_CST);
}

struct probe_drops probes_dropped(const struct probes *probes)
{
	return (struct probe_drops){
		__atomic_load_n(&probes->bpf->bss->dropped, __ATOMIC_ACQUIRE),
		__atomic_load_n(&probes->bpf->bss->dropped_for_thread_table, __ATOMIC_ACQUIRE),
		__atomic_load_n(&probes->bpf->bss->extras_dropped, __ATOMIC_ACQUIRE),
		__atomic_load_n(&probes->bpf->bss->scheduler_dropped, __ATOMIC_ACQUIRE),
	};
}

int probes_threads_fd(const struct probes *probes)
{
	return bpf_map__fd(probes->bpf->maps.threads);
}

bool probes_read_thread(const struct probes *probes, uint32_t kernel_tid,
			struct thread_state *state)
{
	return !bpf_map_lookup_elem(probes_threads_fd(probes), &kernel_tid, state);
}

void probes_record_signals(struct probes *probes, uint32_t job_pid)
{
	probes->bpf->bss->job_pid = job_pid;
}

uint64_t probes_job_signalled_ns(const struct probes *probes, int number)
{
	return __atomic_load_n(&probes->bpf->bss->job_signalled_ns[number], __ATOMIC_ACQUIRE);
}

void probes_free(struct probes *probes)
{
	if (!probes)
		return;
	event_ring_free(probes->ring);
	probes_bpf__destroy(probes->for_perf);
	probes_bpf__destroy(probes->bpf);
	fifo_free(&probes->free_gates);
	free(probes);
}
