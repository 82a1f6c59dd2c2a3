// SPDX-License-Identifier: BSD-2-Clause
#include "symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include "base/text.h"

/* libdw reads it all at once, and the probes' ring fills meanwhile. */
#define DEBUG_BYTES_MAX (1ULL << 30)
#define NESTING_MAX 128
#define SPANS_MAX (1 << 22)

/* A stretch of code, and the unit or function that it belongs to. */
struct span {
	uint64_t start, end;
	Dwarf_Off die;
	size_t unit;
};

struct span_list {
	ARRAY(struct span) spans;
};

struct debug_info {
	Dwarf *dwarf;
	struct span_list units;
	ARRAY(struct unit_index {
		bool made;
		struct span_list functions;
	}) indexes;
};

/* libdw 0.188 hands out strings without looking for their ends. */
static bool ends_its_strings(Elf_Scn *section, const GElf_Shdr *header)
{
	bool unpacked = !(header->sh_flags & SHF_COMPRESSED) || elf_compress(section, 0, 0) >= 0;
	const Elf_Data *data = unpacked ? elf_getdata(section, NULL) : NULL;

	return data && (!data->d_size || (data->d_buf && !((char *)data->d_buf)[data->d_size - 1]));
}

/* An alternate file is one that libdw would open by a path that the binary gives. */
static bool is_usable(Elf *elf)
{
	Elf_Scn *section = NULL;
	uint64_t total = 0;
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return false;
	while ((section = elf_nextscn(elf, section))) {
		GElf_Shdr header;
		GElf_Chdr packed;
		const char *name = gelf_getshdr(section, &header) ?
					   elf_strptr(elf, names, header.sh_name) :
					   NULL;

		if (!name || strstr(name, "debugaltlink") || strstr(name, "debug_sup") ||
		    strstr(name, ".zdebug"))
			return false;
		if (!strstr(name, ".debug_"))
			continue;
		if ((header.sh_flags & SHF_COMPRESSED) && gelf_getchdr(section, &packed))
			header.sh_size = packed.ch_size;
		total += MIN(header.sh_size, DEBUG_BYTES_MAX);
		if (total < DEBUG_BYTES_MAX && strstr(name, "_str") &&
		    !strstr(name, "_str_offsets") && !ends_its_strings(section, &header))
			return false;
	}
	return total && total < DEBUG_BYTES_MAX;
}

static void add_spans(struct span_list *list, Dwarf_Die *die, size_t unit)
{
	Dwarf_Addr base, start, end;
	ptrdiff_t next = 0;

	/* The linker leaves the code that it discarded at address 0. */
	while (list->spans.count < SPANS_MAX &&
	       (next = dwarf_ranges(die, next, &base, &start, &end)) > 0) {
		if (start && start < end)
			array_push(&list->spans,
				   (struct span){ start, end, dwarf_dieoffset(die), unit });
	}
}

/* Of several copies of an inline function the linker keeps the first. */
static int by_start(const void *a, const void *b)
{
	const struct span *left = a, *right = b;

	return ORDER_OF(left->start, right->start) ?: ORDER_OF(right->die, left->die);
}

static const struct span *find_span(const struct span_list *list, uint64_t address)
{
	size_t begun = array_bisect(span, &list->spans, span->start <= address);
	const struct span *last = begun ? &list->spans.items[begun - 1] : NULL;

	return last && address < last->end ? last : NULL;
}

/* From the units themselves, since clang writes no .debug_aranges. */
struct debug_info *debug_info_open(Elf *elf)
{
	Dwarf *dwarf = is_usable(elf) ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
	struct debug_info *info;
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	if (!dwarf)
		return NULL;
	info = alloc_new(struct debug_info);
	info->dwarf = dwarf;
	for (size_t number = 0; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL);
	     number++)
		add_spans(&info->units, &die, number);
	array_sort(&info->units.spans, by_start);
	return info;
}

void debug_info_close(struct debug_info *info)
{
	if (!info)
		return;
	array_each(index, &info->indexes)
		array_free(&index->functions.spans);
	array_free(&info->indexes);
	array_free(&info->units.spans);
	dwarf_end(info->dwarf);
	free(info);
}

/* Visits what lies under a DIE, in order. The visitor says whether to go under each one too. */
static void walk(Dwarf_Die *root, bool (*visit)(Dwarf_Die *die, void *context), void *context)
{
	Dwarf_Die path[NESTING_MAX];
	int depth = dwarf_child(root, path) ? -1 : 0;

	while (depth >= 0) {
		if (visit(&path[depth], context) && depth + 1 < NESTING_MAX &&
		    !dwarf_child(&path[depth], &path[depth + 1])) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]))
			depth--;
	}
}

/* A lambda's code is described inside its type, inside the function that it was written in. */
static bool index_function(Dwarf_Die *die, void *list)
{
	if (dwarf_tag(die) == DW_TAG_subprogram)
		add_spans(list, die, 0);
	return true;
}

static bool find_function(struct debug_info *info, uint64_t address, Dwarf_Die *unit,
			  Dwarf_Die *function)
{
	const struct span *span = find_span(&info->units, address);
	struct unit_index *index;

	unit->addr = NULL;
	if (!span || !dwarf_offdie(info->dwarf, span->die, unit))
		return false;
	index = array_at(&info->indexes, span->unit);
	if (!index->made) {
		walk(unit, index_function, &index->functions);
		array_sort(&index->functions.spans, by_start);
		index->made = true;
	}
	span = find_span(&index->functions, address);
	return span && dwarf_offdie(info->dwarf, span->die, function);
}

struct scopes {
	uint64_t address;
	size_t count;
	Dwarf_Die functions[NESTING_MAX]; /* the real one, then those inlined into it */
};

static bool collect_scope(Dwarf_Die *die, void *context)
{
	struct scopes *scopes = context;
	int tag = dwarf_tag(die);

	if (tag == DW_TAG_lexical_block)
		return true;
	if (tag == DW_TAG_subprogram || dwarf_haspc(die, scopes->address) != 1)
		return false;
	if (tag == DW_TAG_inlined_subroutine && scopes->count < NESTING_MAX)
		scopes->functions[scopes->count++] = *die;
	return true;
}

static const char *text_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static char *name_of(Dwarf_Die *function)
{
	const char *name = text_of(function, DW_AT_linkage_name)	      ?:
				   text_of(function, DW_AT_MIPS_linkage_name) ?:
				   text_of(function, DW_AT_name);

	return name ? alloc_string(name) : NULL;
}

static char *whole_path(Dwarf_Die *unit, const char *path)
{
	const char *directory = text_of(unit, DW_AT_comp_dir);

	if (!path)
		return NULL;
	if (*path == '/' || !directory || *directory != '/')
		return alloc_string(path);
	return alloc_printf("%s/%s", directory, path + (text_starts_with(path, "./") ? 2 : 0));
}

static struct source_location location_of_call(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return (struct source_location){ 0 };
	return (struct source_location){ NULL,
					 whole_path(unit, dwarf_filesrc(files, file, NULL, NULL)),
					 line };
}

static struct source_location location_of_instruction(Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line;

	if (!row || dwarf_lineno(row, &line) || line <= 0)
		return (struct source_location){ 0 };
	return (struct source_location){ NULL, whole_path(unit, dwarf_linesrc(row, NULL, NULL)),
					 line };
}

void debug_info_locations(struct debug_info *info, uint64_t address,
			  struct source_locations *locations)
{
	struct scopes scopes = { address };
	struct source_location location;
	Dwarf_Die unit;

	scopes.count = find_function(info, address, &unit, scopes.functions);
	if (!unit.addr)
		return;
	if (scopes.count)
		walk(scopes.functions, collect_scope, &scopes);
	location = location_of_instruction(&unit, address);
	for (; scopes.count > 1; scopes.count--) {
		location.function = name_of(&scopes.functions[scopes.count - 1]);
		array_push(&locations->list, location);
		location = location_of_call(&unit, &scopes.functions[scopes.count - 1]);
	}
	location.function = scopes.count ? name_of(scopes.functions) : NULL;
	array_push(&locations->list, location);
}

struct tail_calls {
	size_t count;
	uint64_t address;
};

static bool count_tail_call(Dwarf_Die *die, void *context)
{
	struct tail_calls *calls = context;
	Dwarf_Attribute attribute;
	Dwarf_Addr address;

	if (!dwarf_hasattr(die, DW_AT_call_tail_call) && !dwarf_hasattr(die, DW_AT_GNU_tail_call))
		return dwarf_tag(die) != DW_TAG_subprogram;
	calls->count++;
	if (!dwarf_formaddr(dwarf_attr(die, DW_AT_call_pc, &attribute), &address))
		calls->address = address;
	else if (!dwarf_formaddr(dwarf_attr(die, DW_AT_call_return_pc, &attribute), &address) ||
		 !dwarf_lowpc(die, &address))
		calls->address = address - 1;
	return false;
}

uint64_t debug_info_only_tail_call(struct debug_info *info, uint64_t address)
{
	static const unsigned int all_listed[] = { DW_AT_call_all_calls, DW_AT_call_all_tail_calls,
						   DW_AT_GNU_all_call_sites,
						   DW_AT_GNU_all_tail_call_sites };
	struct tail_calls calls = { 0 };
	Dwarf_Die unit, function;
	bool complete = false;

	if (!find_function(info, address, &unit, &function))
		return 0;
	for (size_t i = 0; i < LENGTH_OF(all_listed); i++)
		complete |= dwarf_hasattr(&function, all_listed[i]);
	if (complete)
		walk(&function, count_tail_call, &calls);
	return calls.count == 1 ? calls.address : 0;
}

void source_locations_free(struct source_locations *locations)
{
	array_each(location, &locations->list) {
		free(location->function);
		free(location->file);
	}
	array_free(&locations->list);
}
