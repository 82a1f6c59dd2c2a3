// SPDX-License-Identifier: BSD-2-Clause
/* Loads the BPF programs, and reads their ring and their counters. */
#include "capture/probes/probes_state.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "capture/host/namespaces.h"
#include "capture/probes/closer.h"
#include "capture/probes/kernel_features.h"
#include "model/cuda_call.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	return log_is_verbose() && level != LIBBPF_DEBUG ? vfprintf(stderr, format, args) : 0;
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
	bpf->rodata->take_stacks = !probes->options.no_stacks;
	bpf->rodata->host_wide = probes->options.host_wide;
	bpf->rodata->gated = probes->options.gated;
	bpf_program__set_autoload(bpf->progs.find_real_inode, !probes->options.gated);
	bpf_program__set_autoattach(bpf->progs.find_real_inode, false);
	bpf->bss->loader_pid = getpid();
	probes->uprobe_multi = !probes->options.no_uprobe_multi && kernel_has_uprobe_multi();
	if (probes->uprobe_multi) {
		enum bpf_attach_type type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI;

		closer_allow_overlap();
		bpf_program__set_expected_attach_type(bpf->progs.on_entry, type);
		bpf_program__set_expected_attach_type(bpf->progs.on_return, type);
		bpf_program__set_expected_attach_type(bpf->progs.on_code_freed, type);
		bpf_program__set_expected_attach_type(bpf->progs.on_lookup, type);
		bpf_program__set_expected_attach_type(bpf->progs.on_lookup_return, type);
		bpf_program__set_expected_attach_type(bpf->progs.on_runtime_launch, type);
	}
	log_debug("attaching through %s", probes->uprobe_multi ? "uprobe_multi" : "perf events");
}

static int load(struct probes *probes)
{
	int error;

	libbpf_set_print(print_libbpf);
	probes->bpf = probes_bpf__open();
	if (!probes->bpf)
		return -errno;
	configure(probes);
	error = probes_bpf__load(probes->bpf) ?: probes_bpf__attach(probes->bpf);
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
			"tracing needs root; run it with sudo (report, export and --no-bpf -- COMMAND do not)");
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

/* Kernels before 6.1 ignore the thread that is named, and go through every process. */
static int iterate_own_mappings(const struct bpf_program *program)
{
	union bpf_iter_link_info own = { .task.tid = getpid() };
	LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &own, .link_info_len = sizeof(own));
	struct bpf_link *link = bpf_program__attach_iter(program, &options);
	int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -errno, error = MIN(fd, 0);
	char nothing;

	while (!error && read(fd, &nothing, sizeof(nothing)) < 0)
		error = errno == EAGAIN ? 0 : -errno;
	if (fd >= 0)
		close(fd);
	bpf_link__destroy(link);
	return error;
}

int probes_real_inode(struct probes *probes, int fd, uint64_t *inode)
{
	void *mapping = mmap(NULL, getpagesize(), PROT_NONE, MAP_PRIVATE, fd, 0);
	int error;

	if (mapping == MAP_FAILED)
		return -errno;
	probes->bpf->bss->asked_address = (uintptr_t)mapping;
	probes->bpf->bss->real_inode = 0;
	error = iterate_own_mappings(probes->bpf->progs.find_real_inode);
	munmap(mapping, getpagesize());
	*inode = probes->bpf->bss->real_inode;
	return error ?: *inode ? 0 : -EOPNOTSUPP;
}

bool probes_take_stacks(const struct probes *probes)
{
	return !probes->options.no_stacks;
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

void probes_watch_signals(struct probes *probes, uint32_t job_pid)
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
	probes_bpf__destroy(probes->bpf);
	map_free(&probes->gate_owners);
	array_free(&probes->free_gates);
	free(probes);
}
