// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/binary.h"

#include <gelf.h>
#include <unistd.h>

#include "base/mapped_file.h"

#define SYMBOLS_MAX (1 << 24)
#define SYMBOLS_PER_READ 1024
#define SYMBOL_NAME_MAX 8192
#define FRAME_TABLE_MAX (256 << 20)

/* Its name stays in the file: PyTorch's would take hundreds of megabytes. */
struct function_symbol {
	uint64_t start;
	uint32_t size;
	uint32_t name;
};

struct binary {
	struct binary_key {
		uint64_t device, inode, size, changed_s, changed_ns;
	} key;
	size_t users;
	int fd;
	Elf *elf;
	Dwarf_CFI *cfi;
	struct debug_info *debug;
	bool elf_tried, cfi_tried, debug_tried, symbols_tried;
	ARRAY(struct function_symbol) symbols;
	uint64_t names_offset;
};

static struct binary_key key_of(const struct stat *file)
{
	return (struct binary_key){ file->st_dev, file->st_ino, file->st_size, file->st_mtim.tv_sec,
				    file->st_mtim.tv_nsec };
}

struct binary *binary_obtain(struct binaries *binaries, int fd)
{
	struct binary_key key;
	struct binary *binary;
	struct stat file;

	if (mapped_file_identify(fd, "", &file)) {
		close(fd);
		return NULL;
	}
	key = key_of(&file);
	binary = map_obtain(&binaries->open, &key, struct binary);
	if (binary->users++)
		close(fd);
	else
		binary->fd = fd;
	return binary;
}

struct binary *binary_retain(struct binary *binary)
{
	binary->users++;
	return binary;
}

void binary_release(struct binaries *binaries, struct binary *binary)
{
	if (--binary->users)
		return;
	debug_info_close(binary->debug);
	if (binary->cfi)
		dwarf_cfi_end(binary->cfi);
	elf_end(binary->elf);
	close(binary->fd);
	array_free(&binary->symbols);
	map_delete(&binaries->open, binary);
}

bool binary_is(const struct binary *binary, const struct stat *file)
{
	struct binary_key key = key_of(file);

	return !memcmp(&key, &binary->key, sizeof(key));
}

/* Read, not mapped: a file that shrinks under a mapping would raise SIGBUS. */
static Elf *elf_of(struct binary *binary)
{
	if (!binary->elf_tried) {
		elf_version(EV_CURRENT);
		binary->elf = elf_begin(binary->fd, ELF_C_READ, NULL);
		binary->elf_tried = true;
	}
	return binary->elf && gelf_getclass(binary->elf) == ELFCLASS64 ? binary->elf : NULL;
}

/* Between file offsets and addresses, in either direction. 0 outside the code. */
static uint64_t translate(struct binary *binary, uint64_t value, bool to_address)
{
	GElf_Phdr segment;

	for (int i = 0; elf_of(binary) && gelf_getphdr(binary->elf, i, &segment); i++) {
		uint64_t from = to_address ? segment.p_offset : segment.p_vaddr;

		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    value - from < segment.p_filesz)
			return value - from + (to_address ? segment.p_vaddr : segment.p_offset);
	}
	return 0;
}

uint64_t binary_address(struct binary *binary, uint64_t offset)
{
	return translate(binary, offset, true);
}

/* Without the section, libdw would read the whole segment that holds it. */
static bool has_frame_table(Elf *elf)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names))
		return false;
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header)) {
		if (!strcmp(elf_strptr(elf, names, header.sh_name) ?: "", ".eh_frame"))
			return header.sh_size <= FRAME_TABLE_MAX;
	}
	return false;
}

struct unwind_rule binary_unwind_rule(struct binary *binary, uint64_t address)
{
	if (!binary->cfi_tried && has_frame_table(elf_of(binary)))
		binary->cfi = dwarf_getcfi_elf(binary->elf);
	binary->cfi_tried = true;
	return unwind_rule_at(binary->cfi, address);
}

static bool find_table(Elf *elf, uint32_t type, GElf_Shdr *table, GElf_Shdr *names)
{
	Elf_Scn *section = NULL;

	while (elf && (section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, table) && table->sh_type == type)
			return gelf_getshdr(elf_getscn(elf, table->sh_link), names);
	}
	return false;
}

static int by_start(const void *a, const void *b)
{
	const struct function_symbol *left = a, *right = b;

	return ORDER_OF(left->start, right->start) ?: ORDER_OF(left->name, right->name);
}

static void read_symbols(struct binary *binary)
{
	Elf64_Sym batch[SYMBOLS_PER_READ];
	GElf_Shdr table, names;
	size_t count;

	binary->symbols_tried = true;
	if (!find_table(elf_of(binary), SHT_SYMTAB, &table, &names) &&
	    !find_table(elf_of(binary), SHT_DYNSYM, &table, &names))
		return;
	binary->names_offset = names.sh_offset;
	count = MIN(table.sh_size / sizeof(*batch), SYMBOLS_MAX);
	for (size_t done = 0; done < count; done += SYMBOLS_PER_READ) {
		size_t now = MIN(count - done, SYMBOLS_PER_READ);

		if (pread(binary->fd, batch, now * sizeof(*batch),
			  (off_t)(table.sh_offset + done * sizeof(*batch))) !=
		    (ssize_t)(now * sizeof(*batch)))
			break;
		for (const Elf64_Sym *symbol = batch; symbol < batch + now; symbol++) {
			if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx &&
			    symbol->st_size)
				array_push(&binary->symbols,
					   (struct function_symbol){ symbol->st_value,
								     symbol->st_size,
								     symbol->st_name });
		}
	}
	array_sort(&binary->symbols, by_start);
}

char *binary_symbol(struct binary *binary, uint64_t address, uint64_t *start)
{
	char name[SYMBOL_NAME_MAX + 1] = "";
	const struct function_symbol *symbol;
	size_t begun;

	if (!binary->symbols_tried)
		read_symbols(binary);
	begun = array_bisect(each, &binary->symbols, each->start <= address);
	symbol = begun ? &binary->symbols.items[begun - 1] : NULL;
	if (!symbol || address - symbol->start >= symbol->size ||
	    pread(binary->fd, name, SYMBOL_NAME_MAX,
		  (off_t)(binary->names_offset + symbol->name)) <= 0)
		return NULL;
	if (start)
		*start = symbol->start;
	return alloc_string(name);
}

static struct debug_info *debug_of(struct binary *binary)
{
	if (!binary->debug_tried && elf_of(binary))
		binary->debug = debug_info_open(binary->elf);
	binary->debug_tried = true;
	return binary->debug;
}

void binary_locations(struct binary *binary, uint64_t address, struct source_locations *locations)
{
	size_t before = locations->list.count;
	struct source_location *outermost;

	if (debug_of(binary))
		debug_info_locations(binary->debug, address, locations);
	if (locations->list.count == before)
		array_push(&locations->list, (struct source_location){ 0 });
	outermost = array_last(&locations->list);
	outermost->function = outermost->function ?: binary_symbol(binary, address, NULL);
}

/* 0 unless the instruction before the address is a direct call. */
static uint64_t call_target(struct binary *binary, uint64_t return_address)
{
	struct __attribute__((packed)) {
		uint8_t opcode;
		int32_t word;
	} code;
	uint64_t offset = translate(binary, return_address - sizeof(code), false);

	if (!offset || pread(binary->fd, &code, sizeof(code), (off_t)offset) != sizeof(code))
		return 0;
#if defined(__aarch64__)
	/* bl, with 26 bits of words */
	return (uint32_t)code.word >> 26 == 0x25 ?
		       return_address - 4 + ((int32_t)((uint32_t)code.word << 6) >> 4) :
		       0;
#else
	return code.opcode == 0xe8 ? return_address + code.word : 0;
#endif
}

uint64_t binary_tail_call_under(struct binary *binary, uint64_t return_address)
{
	uint64_t target = debug_of(binary) ? call_target(binary, return_address) : 0, start = 0;

	/* The bytes of another instruction could look like a call, but not to a function's start.
	 */
	free(target ? binary_symbol(binary, target, &start) : NULL);
	return target && start == target ? debug_info_only_tail_call(binary->debug, target) : 0;
}
