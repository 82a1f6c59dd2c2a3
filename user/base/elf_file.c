// SPDX-License-Identifier: BSD-2-Clause
#include "base/elf_file.h"

#define SYMBOL_TABLE_MAX (256 << 20)
/* About 350,000 symbols, which are read in tens of milliseconds. */
#define FULL_TABLE_MAX (8 << 20)

Elf *elf_file_open(int fd)
{
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf && gelf_getclass(elf) == ELFCLASS64)
		return elf;
	elf_end(elf);
	return NULL;
}

static struct elf_exports table_of(Elf *elf, uint32_t type, size_t size_max)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == type &&
		    header.sh_size <= size_max)
			return (struct elf_exports){ elf, elf_getdata(section, NULL),
						     header.sh_link };
	}
	return (struct elf_exports){ 0 };
}

struct elf_exports elf_exports_of(Elf *elf)
{
	return table_of(elf, SHT_DYNSYM, SYMBOL_TABLE_MAX);
}

struct elf_exports elf_definitions_of(Elf *elf)
{
	return table_of(elf, SHT_SYMTAB, FULL_TABLE_MAX);
}

const char *elf_exports_next(struct elf_exports *exports, GElf_Sym *symbol)
{
	while (exports->table && gelf_getsym(exports->table, exports->next++, symbol)) {
		const char *name =
			elf_strptr(exports->elf, exports->names_section, symbol->st_name);

		if (name && symbol->st_shndx != SHN_UNDEF)
			return name;
	}
	return NULL;
}

bool elf_segment_bias(const GElf_Phdr *segment, const struct maps_entry *code, uint64_t *bias)
{
	if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
	    segment->p_offset >= code->offset + (code->end - code->start) ||
	    code->offset >= segment->p_offset + segment->p_filesz)
		return false;
	*bias = code->start - code->offset + segment->p_offset - segment->p_vaddr;
	return true;
}

bool elf_file_bias(Elf *elf, const struct maps_entry *code, uint64_t *bias)
{
	GElf_Phdr segment;

	for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
		if (elf_segment_bias(&segment, code, bias))
			return true;
	}
	return false;
}
