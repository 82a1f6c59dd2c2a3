// SPDX-License-Identifier: BSD-2-Clause
#include "capture/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

#define NAME_ARGUMENTS_MAX 32

int procfs_open(uint32_t pid)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/%u", pid);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

void procfs_list(struct pid_list *all)
{
	DIR *directory = opendir("/proc");
	const struct dirent *entry;
	uint64_t pid;

	while (directory && (entry = readdir(directory))) {
		if (!units_parse_count(entry->d_name, 1, UINT32_MAX, &pid))
			array_push(&all->pids, pid);
	}
	if (directory)
		closedir(directory);
}

const char *procfs_field(const char *status, const char *name)
{
	size_t length = strlen(name);

	for (const char *line = status; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (!strncmp(line, name, length) && line[length] == ':')
			return line + length + 1 + strspn(line + length + 1, " \t");
	}
	return NULL;
}

static uint64_t number_field(const char *status, const char *name)
{
	return strtoull(procfs_field(status, name) ?: "0", NULL, 10);
}

static uint32_t last_number(const char *line)
{
	const char *last = line + strcspn(line, "\n");

	while (last > line && last[-1] != '\t')
		last--;
	return strtoul(last, NULL, 10);
}

bool procfs_status(int dir_fd, struct process_status *status)
{
	char *text = procfs_read(dir_fd, "status", NULL);
	const char *state, *namespaces;

	if (!text)
		return false;
	state = procfs_field(text, "State") ?: "X";
	namespaces = procfs_field(text, "NStgid");
	*status = (struct process_status){
		.pid = number_field(text, "Tgid"),
		.parent = number_field(text, "PPid"),
		.library_kib = number_field(text, "VmLib"),
		.seccomp = number_field(text, "Seccomp"),
		.ended = (*state == 'Z' || *state == 'X') && number_field(text, "Threads") <= 1,
	};
	status->inner_pid = namespaces ? last_number(namespaces) : status->pid;
	free(text);
	return true;
}

const char *procfs_variable(const char *environment, size_t size, const char *name)
{
	size_t length = strlen(name);

	for (size_t at = 0; environment && at < size; at += strlen(environment + at) + 1) {
		if (!strncmp(environment + at, name, length) && environment[at + length] == '=')
			return environment + at + length + 1;
	}
	return NULL;
}

static void consider_mapping(const char *line, struct mapped_libraries *libraries)
{
	const char *name = text_file_name(line);
	/* Wheels rename their copies, as in libcudart-9335f6a2.so.12. */
	struct mapped_library library = { .runtime = text_starts_with(name, "libcudart") };
	unsigned long long start, end;
	char *rest;

	if (!library.runtime && !text_starts_with(name, "libcuda.so"))
		return;
	start = strtoull(line, &rest, 16);
	end = strtoull(rest + 1, &rest, 16);
	if (strnlen(rest, 4) < 4 || rest[3] != 'x')
		return;
	snprintf(library.range, sizeof(library.range), "map_files/%llx-%llx", start, end);
	array_push(&libraries->list, library);
}

int procfs_cuda_libraries(int dir_fd, struct mapped_libraries *libraries)
{
	int fd = openat(dir_fd, "maps", O_RDONLY | O_CLOEXEC);
	FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
	char *line = NULL;
	size_t capacity;

	if (!maps)
		return -errno;
	while (getline(&line, &capacity, maps) > 0)
		consider_mapping(line, libraries);
	free(line);
	fclose(maps);
	return 0;
}

/* The script or module among Python's arguments; NULL for -c or standard input. */
static const char *python_script(char *const *arguments)
{
	for (; *arguments; arguments++) {
		const char *option = *arguments, *value_option;

		if (option[0] != '-')
			return text_file_name(option);
		if (!option[1])
			return NULL;
		/* Short options can be run together, and these end the run by taking a value. */
		value_option = option[1] == '-' ? NULL : strpbrk(option, "cmWX");
		if (!value_option)
			continue;
		if (*value_option == 'c' || (!value_option[1] && !*++arguments))
			return NULL;
		if (*value_option == 'm')
			return value_option[1] ? value_option + 1 : *arguments;
	}
	return NULL;
}

char *program_name(char *const *argv)
{
	/* A program that rewrites its title puts everything in the first argument. */
	char *title =
		alloc_printf("%.*s", argv[1] ? PATH_MAX : (int)strcspn(argv[0], " "), argv[0]);
	const char *program = text_file_name(title);
	const char *script = text_starts_with(program, "python") ? python_script(argv + 1) : NULL;
	char *name = alloc_printf("%.100s%s%.100s", program, script ? " " : "", script ?: "");

	free(title);
	return name;
}

char *procfs_name(int dir_fd)
{
	char *argv[NAME_ARGUMENTS_MAX + 1] = { 0 }, *name = NULL;
	size_t size = 0, count = 0;
	char *line = procfs_read(dir_fd, "cmdline", &size);

	/* A rewritten title is padded with NULs. */
	while (size && !line[size - 1])
		size--;
	for (size_t at = 0; at < size && count < NAME_ARGUMENTS_MAX; at += strlen(line + at) + 1)
		argv[count++] = line + at;
	if (count)
		name = program_name(argv);
	free(line);
	return name;
}
