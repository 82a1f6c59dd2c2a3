// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agents/static_cupti.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/elf_file.h"
#include "base/mapped_file.h"

static bool defines_cupti(int fd)
{
	Elf *elf = elf_file_open(fd);
	struct elf_exports symbols = elf_definitions_of(elf);
	const char *name;
	GElf_Sym symbol;
	bool found = false;

	while (!found && (name = elf_exports_next(&symbols, &symbol)))
		found = GELF_ST_TYPE(symbol.st_info) == STT_FUNC && !strcmp(name, "cuptiSubscribe");
	elf_end(elf);
	return found;
}

bool static_cupti_is_in_program(int proc_fd)
{
	/* A job mostly runs one program again and again. */
	static struct stat last;
	static bool last_has_cupti;
	int fd = mapped_file_open(proc_fd, "exe");
	struct stat file;
	bool found = false;

	if (fd < 0)
		return false;
	if (!fstat(fd, &file)) {
		if (file.st_dev != last.st_dev || file.st_ino != last.st_ino ||
		    file.st_ctime != last.st_ctime)
			last_has_cupti = defines_cupti(fd);
		last = file;
		found = last_has_cupti;
	}
	close(fd);
	return found;
}
