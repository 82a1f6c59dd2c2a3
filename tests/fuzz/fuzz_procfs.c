// SPDX-License-Identifier: BSD-2-Clause
/*
 * A byte that picks a file of /proc/PID, then its content. The directory is one of our own, with
 * itself for a root, and every reader of that file is run on it.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/host/container.h"
#include "capture/host/environment.h"
#include "capture/host/namespaces.h"
#include "capture/host/program.h"
#include "capture/host/rank.h"
#include "capture/probes/interpreter.h"
#include "capture/source/file_rights.h"
#include "cli/doctor_cupti.h"
#include "daemon/labels.h"
#include "inject/borrow.h"
#include "inject/image.h"
#include "support/fuzz.h"
#include "symbols/address_space.h"

static void read_status(int proc_fd, const char *text, size_t size)
{
	struct process_status status;
	struct file_rights rights;

	require(procfs_status(proc_fd, &status));
	if (file_rights_take(&rights, proc_fd))
		file_rights_free(&rights);
}

static void read_stat(int proc_fd, const char *text, size_t size)
{
	procfs_start_boot_ns(proc_fd);
}

static void read_maps(int proc_fd, const char *text, size_t size)
{
	struct binaries binaries = { 0 };
	struct address_space space = { &binaries, proc_fd };
	struct mapped_libraries libraries = { 0 };
	struct environment environment = { 0 };
	struct process_image image;
	char *unreadable;

	require(!program_cuda_libraries(proc_fd, &libraries));
	array_free(&libraries.list);
	python_binary_close(interpreter_open_binary(proc_fd, &unreadable));
	free(unreadable);
	address_space_read(&space);
	address_space_find(&space, 0x3000, TIME_NEVER);
	address_space_catch_up(&space, TIME_NEVER, 0);
	address_space_free(&space);
	require(!map_count(&binaries.open));
	map_free(&binaries.open);
	require(image_read(&image, proc_fd, 64));
	image_free(&image);
	free(doctor_find_mapped(proc_fd, "libcupti"));
	environment_locate(&environment, proc_fd);
	environment_free(&environment);
}

static void read_mapped_file(int proc_fd, const char *text, size_t size)
{
	static const char maps[] = "1000-2000 r-xp 00000000 08:01 7 /libc.so.6\n"
				   "1000-2000 r-xp 00000000 08:01 7 /libpython3.so\n";

	scratch_write("maps", maps, strlen(maps));
	read_maps(proc_fd, maps, strlen(maps));
	unlink(scratch_path("map_files/1000-2000"));
}

static void check_label(const struct label_text *label)
{
	require(!label->text[LABEL_SIZE - 1] && is_plain_text(label->text, strlen(label->text)));
}

static void read_cmdline(int proc_fd, const char *text, size_t size)
{
	char *name = program_read_name(proc_fd, NULL);
	struct workload_labels labels = labels_of(name, text, text, text, text, 0);

	check_label(&labels.program);
	check_label(&labels.container);
	check_label(&labels.namespace);
	check_label(&labels.pod);
	free(name);
}

static void read_environ(int proc_fd, const char *text, size_t size)
{
	const char *value = procfs_variable(text, size, "RANK");
	struct rank_job job = rank_job_from_scheduler(text, size, text);
	uint32_t rank;

	require(!rank_from_environment(text, size, &rank) || rank != RANK_NONE);
	rank_job_add_launcher(&job, text, size, "host");
	require(job.world_size <= INT32_MAX);
	require(!value || text_starts_with(value - strlen("RANK="), "RANK="));
}

/* With libc's variable in its second word. */
static void read_memory(int proc_fd, const char *text, size_t size)
{
	struct environment environment = { .variable = sizeof(uint64_t),
					   .memory_fd = openat(proc_fd, "memory", O_RDONLY) };

	if (environment_read(&environment, proc_fd))
		read_environ(proc_fd, environment.text.items, environment.text.count);
	require(!environment_read(&environment, proc_fd));
	environment_free(&environment);
}

/* Both go into a glob pattern and into labels. */
static void read_cgroup(int proc_fd, const char *text, size_t size)
{
	struct container found = container_of_process(proc_fd);
	struct selectors selectors = { 0 };

	require(!*found.id || strspn(found.id, "0123456789abcdef") == CONTAINER_ID_LENGTH);
	require(!found.pod_uid[strspn(found.pod_uid, "0123456789abcdef-")]);
	require(!selectors_add(&selectors, "cgroup=/kubepods*"));
	selectors_match(&selectors, &(struct workload_labels){ 0 }, proc_fd);
	array_free(&selectors.list);
}

static void read_clock_offsets(int proc_fd, const char *text, size_t size)
{
	namespaces_clock_offset_ns(proc_fd);
}

static void read_system_call(int proc_fd, const char *text, size_t size)
{
	uint64_t start = 0x10000;
	uint64_t found = image_find_fork_return((const uint8_t *)text, size, start,
						&(struct code_range){ 0, UINT32_MAX });

	require(!found || (found > start && found <= start + size));
	borrow_is_sleeping_quietly(text);
}

static void read_limits(int proc_fd, const char *text, size_t size)
{
	struct rlimit limit;

	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		procfs_limit(text, resource, &limit);
}

/* Add only at the end. */
static const struct {
	const char *name;
	void (*read)(int proc_fd, const char *text, size_t size);
} files[] = {
	{ "status", read_status },
	{ "stat", read_stat },
	{ "maps", read_maps },
	{ "cmdline", read_cmdline },
	{ "environ", read_environ },
	{ "cgroup", read_cgroup },
	{ "timens_offsets", read_clock_offsets },
	{ "syscall", read_system_call },
	{ "map_files/1000-2000", read_mapped_file },
	{ "limits", read_limits },
	{ "memory", read_memory },
};

static int make_directory(void)
{
	require(!mkdir(scratch_path("ns"), 0700) && !symlink(".", scratch_path("root")));
	scratch_write("ns/time", "", 0);
	require(!symlink("ns/time", scratch_path("exe")));
	require(!mkdir(scratch_path("map_files"), 0700));
	scratch_write("map_files/2000-2800", "", 0);
	require(!truncate(scratch_write("mem", "", 0), 0x2000));
	return open(scratch_path("."), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static int proc_fd;
	char *text;

	proc_fd = proc_fd ?: make_directory();
	if (!size || data[0] >= LENGTH_OF(files))
		return 0;
	scratch_write(files[data[0]].name, data + 1, size - 1);
	text = scratch_read(files[data[0]].name, &size);
	files[data[0]].read(proc_fd, text, size);
	free(text);
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	return mutate_image(data, size, max_size, 1, seed);
}
