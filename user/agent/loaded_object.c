// SPDX-License-Identifier: BSD-2-Clause
#include "agent/loaded_object.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct gnu_hash {
	uint32_t bucket_count, first_hashed;
	const uint32_t *buckets, *chains;
};

static const Elf64_Dyn *find_dynamic(const struct dl_phdr_info *info)
{
	for (size_t i = 0; i < info->dlpi_phnum; i++) {
		if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
			return (const Elf64_Dyn *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
	}
	return NULL;
}

/* glibc adds the base to these in place, unless the section is read-only, as the vDSO's is. */
static void *table_at(const struct dl_phdr_info *info, const Elf64_Dyn *entry)
{
	uintptr_t address = entry->d_un.d_ptr;

	return (void *)(loaded_object_protection(info, address) ? address :
								  address + info->dlpi_addr);
}

struct loaded_object loaded_object_read(const struct dl_phdr_info *info)
{
	struct loaded_object object = { 0 };
	size_t relative_count = 0;

	for (const Elf64_Dyn *entry = find_dynamic(info); entry && entry->d_tag; entry++) {
		if (entry->d_tag == DT_SYMTAB)
			object.symbols = table_at(info, entry);
		else if (entry->d_tag == DT_STRTAB)
			object.names = table_at(info, entry);
		else if (entry->d_tag == DT_GNU_HASH)
			object.gnu_hash = table_at(info, entry);
		else if (entry->d_tag == DT_HASH)
			object.sysv_hash = table_at(info, entry);
		else if (entry->d_tag == DT_JMPREL)
			object.of_calls.first = table_at(info, entry);
		else if (entry->d_tag == DT_PLTRELSZ)
			object.of_calls.count = entry->d_un.d_val / sizeof(Elf64_Rela);
		else if (entry->d_tag == DT_RELA)
			object.of_data.first = table_at(info, entry);
		else if (entry->d_tag == DT_RELASZ)
			object.of_data.count = entry->d_un.d_val / sizeof(Elf64_Rela);
		else if (entry->d_tag == DT_RELACOUNT)
			relative_count = entry->d_un.d_val;
	}
	if (relative_count <= object.of_data.count) {
		object.of_data.first += relative_count;
		object.of_data.count -= relative_count;
	}
	return object;
}

/* Four words, a Bloom filter of 64-bit words, the buckets, and a chain word for each symbol. */
static struct gnu_hash read_gnu_hash(const uint32_t *words)
{
	const uint32_t *buckets = words + 4 + 2 * (size_t)words[2];

	return (struct gnu_hash){ words[0], words[1], buckets, buckets + words[0] };
}

static bool ends_chain(const struct gnu_hash *hash, uint32_t symbol)
{
	return hash->chains[symbol - hash->first_hashed] & 1;
}

size_t loaded_object_symbol_count(const struct loaded_object *object)
{
	struct gnu_hash hash;
	uint32_t last = 0;

	if (!object->gnu_hash)
		return object->sysv_hash ? object->sysv_hash[1] : 0;
	hash = read_gnu_hash(object->gnu_hash);
	for (uint32_t i = hash.bucket_count; i && !last; i--)
		last = hash.buckets[i - 1];
	while (last && !ends_chain(&hash, last))
		last++;
	return last + 1;
}

bool loaded_object_exports(const struct loaded_object *object, const char *name)
{
	struct gnu_hash hash;
	uint32_t sum = 5381;

	if (!object->gnu_hash || !object->gnu_hash[0])
		return false;
	hash = read_gnu_hash(object->gnu_hash);
	for (const char *letter = name; *letter; letter++)
		sum = sum * 33 + (unsigned char)*letter;
	for (uint32_t i = hash.buckets[sum % hash.bucket_count]; i; i++) {
		const Elf64_Sym *symbol = &object->symbols[i];

		if (symbol->st_shndx != SHN_UNDEF && !strcmp(object->names + symbol->st_name, name))
			return true;
		if (ends_chain(&hash, i))
			break;
	}
	return false;
}

int loaded_object_protection(const struct dl_phdr_info *info, uintptr_t address)
{
	uintptr_t page_mask = -(uintptr_t)getpagesize();
	int protection = PROT_NONE;

	for (size_t i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &info->dlpi_phdr[i];
		uintptr_t start = info->dlpi_addr + segment->p_vaddr;
		uintptr_t end = start + segment->p_memsz;

		/* The loader rounds both of its ends down. */
		if (segment->p_type == PT_GNU_RELRO && address >= (start & page_mask) &&
		    address < (end & page_mask))
			return PROT_READ;
		if (segment->p_type == PT_LOAD && address >= start && address < end)
			protection = (segment->p_flags & PF_R ? PROT_READ : 0) |
				     (segment->p_flags & PF_W ? PROT_WRITE : 0) |
				     (segment->p_flags & PF_X ? PROT_EXEC : 0);
	}
	return protection;
}
