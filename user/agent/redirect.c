// SPDX-License-Identifier: BSD-2-Clause
#include "agent/redirect.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/loaded_object.h"
#include "base/macros.h"

#define DETOURS_MAX 32

#ifdef __aarch64__
#define GOT_RELOCATION R_AARCH64_GLOB_DAT
#define PLT_RELOCATION R_AARCH64_JUMP_SLOT
#else
#define GOT_RELOCATION R_X86_64_GLOB_DAT
#define PLT_RELOCATION R_X86_64_JUMP_SLOT
#endif

/* A page that is writable until the next change falls on another. */
struct open_page {
	void *start;
	int protection;
};

static struct detour {
	uintptr_t from, to;
} detours[DETOURS_MAX];
static size_t detour_count, bound_count;
static uintptr_t lowest_from = UINTPTR_MAX, highest_from;
static bool refused;

/* By address, so that a function's other names, such as _Exit, go the same way. */
static uintptr_t detour_for(uintptr_t address)
{
	if (address < lowest_from || address > highest_from)
		return 0;
	for (size_t i = 0; i < detour_count; i++) {
		if (detours[i].from == address)
			return detours[i].to;
	}
	return 0;
}

static void close_page(struct open_page *page)
{
	if (page->start)
		mprotect(page->start, getpagesize(), page->protection);
	page->start = NULL;
}

/* The page keeps its other rights meanwhile, since other threads go on using it. */
static void change_word(const struct dl_phdr_info *info, struct open_page *page, uint64_t *word,
			uint64_t value)
{
	int protection = loaded_object_protection(info, (uintptr_t)word);
	void *start = (char *)word - (uintptr_t)word % getpagesize();

	if (!(protection & PROT_WRITE) && start != page->start) {
		close_page(page);
		if (!protection || mprotect(start, getpagesize(), protection | PROT_WRITE)) {
			refused = true;
			return;
		}
		*page = (struct open_page){ start, protection };
	}
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
}

static int change_symbols(struct dl_phdr_info *info, size_t size, void *function)
{
	struct open_page page = { 0 };
	struct loaded_object object;

	if (!loaded_object_protection(info, (uintptr_t)function))
		return 0;
	object = loaded_object_read(info);
	for (size_t i = 0, count = loaded_object_symbol_count(&object); i < count; i++) {
		Elf64_Sym *symbol = &object.symbols[i];
		uintptr_t to = detour_for(info->dlpi_addr + symbol->st_value);

		/* The loader adds the base again, and the sum wraps around if it must. */
		if (to && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
			change_word(info, &page, &symbol->st_value, to - info->dlpi_addr);
	}
	close_page(&page);
	return 1;
}

void redirect_symbols(void *library, const struct redirect *redirects, size_t count)
{
	void *any_original = NULL;

	for (size_t i = 0; i < count && detour_count < DETOURS_MAX; i++) {
		void *original = dlsym(library, redirects[i].name);

		if (!original)
			continue;
		any_original = *redirects[i].original = original;
		detours[detour_count++] =
			(struct detour){ (uintptr_t)original, (uintptr_t)redirects[i].replacement };
		lowest_from = MIN(lowest_from, (uintptr_t)original);
		highest_from = MAX(highest_from, (uintptr_t)original);
	}
	if (any_original)
		dl_iterate_phdr(change_symbols, any_original);
	/*
	 * This waits for a dlopen that is under way. Later ones bind to us, so no entry that is
	 * left to change lies in a page that the loader has yet to write.
	 */
	(void)!dlsym(library, redirects->name);
	dlerror();
}

static void change_entries(const struct dl_phdr_info *info, struct open_page *page,
			   struct relocations relocations)
{
	for (size_t i = 0; i < relocations.count; i++) {
		const Elf64_Rela *relocation = &relocations.first[i];
		uint64_t *entry = (uint64_t *)(info->dlpi_addr + relocation->r_offset), to;
		uint32_t type = ELF64_R_TYPE(relocation->r_info);

		if (type != GOT_RELOCATION && type != PLT_RELOCATION)
			continue;
		to = detour_for(__atomic_load_n(entry, __ATOMIC_RELAXED));
		if (to)
			change_word(info, page, entry, to);
	}
}

static int change_got(struct dl_phdr_info *info, size_t size, void *unused)
{
	struct loaded_object object = loaded_object_read(info);
	struct open_page page = { 0 };

	change_entries(info, &page, object.of_calls);
	change_entries(info, &page, object.of_data);
	close_page(&page);
	return 0;
}

bool redirect_bound_calls(void)
{
	if (bound_count != detour_count)
		dl_iterate_phdr(change_got, NULL);
	bound_count = detour_count;
	return !refused;
}
