// SPDX-License-Identifier: BSD-2-Clause
/*
 * NVTX's entry points. Each library that uses NVTX loads the file named by NVTX_INJECTION64_PATH at
 * its first such call, and has it fill that library's own table of functions.
 */
#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "agent/channel.h"
#include "agent/ranges.h"
#include "base/macros.h"

#define REGISTERED_MAX 65536
#define DEFAULT_DOMAIN 0
#define UNNAMED "(unnamed)"

struct name {
	size_t length;
	char text[AGENT_RANGE_NAME_MAX + 1];
};

struct registered {
	const char *text;
	uintptr_t handle;
};

/* Handles of strings and of domains index this, from 1, so that a stray one does no harm. */
static const char *registered_texts[REGISTERED_MAX];
static uint32_t registered_count;
static void *registered_tree;
static pthread_mutex_t registered_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *append(struct name *name, const char *text)
{
	size_t length = strnlen(text, AGENT_RANGE_NAME_MAX - name->length);

	memcpy(name->text + name->length, text, length);
	name->length += length;
	name->text[name->length] = '\0';
	return name->text;
}

/* As UTF-8. libc's own conversion would follow the program's locale. */
static const char *append_wide(struct name *name, const wchar_t *text)
{
	static const uint8_t lead[] = { 0x00, 0xc0, 0xe0, 0xf0 };

	for (; text && *text && name->length + 4 <= AGENT_RANGE_NAME_MAX; text++) {
		uint32_t point = (uint32_t)*text <= 0x10ffff ? (uint32_t)*text : 0xfffd;
		int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

		name->text[name->length++] = (char)(lead[more] | point >> 6 * more);
		while (more--)
			name->text[name->length++] = (char)(0x80 | (point >> 6 * more & 0x3f));
	}
	return append(name, text ? "" : UNNAMED);
}

static int by_text(const void *a, const void *b)
{
	return strcmp(((const struct registered *)a)->text, ((const struct registered *)b)->text);
}

static uintptr_t add_registered(const char *text)
{
	size_t size = strlen(text) + 1;
	struct registered *added = malloc(sizeof(*added) + size);

	if (added)
		*added = (struct registered){ memcpy(added + 1, text, size), registered_count + 1 };
	if (!added || !tsearch(added, &registered_tree, by_text)) {
		free(added);
		return REGISTERED_MAX;
	}
	STORE(registered_texts[++registered_count], added->text);
	return registered_count;
}

/* The same text always gets the same handle. Without room for it, one that has no text. */
static uintptr_t register_text(const char *text)
{
	uintptr_t handle = REGISTERED_MAX;
	int saved_errno = errno;
	struct registered **known;

	pthread_mutex_lock(&registered_lock);
	known = tfind(&(struct registered){ text }, &registered_tree, by_text);
	if (known)
		handle = (*known)->handle;
	else if (registered_count + 1 < REGISTERED_MAX)
		handle = add_registered(text);
	pthread_mutex_unlock(&registered_lock);
	errno = saved_errno;
	return handle;
}

static const char *registered_text(const void *handle)
{
	uintptr_t index = (uintptr_t)handle;

	return (index < REGISTERED_MAX ? LOAD(registered_texts[index]) : NULL) ?: UNNAMED;
}

static const char *name_of(struct name *name, nvtxDomainHandle_t domain,
			   const nvtxEventAttributes_t *event)
{
	name->length = 0;
	if (domain) {
		append(name, registered_text(domain));
		append(name, ": ");
	}
	if (!event || event->size < offsetof(nvtxEventAttributes_t, message) + sizeof(void *))
		return append(name, UNNAMED);
	if (event->messageType == NVTX_MESSAGE_TYPE_UNICODE)
		return append_wide(name, event->message.unicode);
	if (event->messageType == NVTX_MESSAGE_TYPE_REGISTERED)
		return append(name, registered_text(event->message.registered));
	return append(name, event->messageType == NVTX_MESSAGE_TYPE_ASCII && event->message.ascii ?
				    event->message.ascii :
				    UNNAMED);
}

static int push_in_domain(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
	struct name name;

	return ranges_push((uintptr_t)domain, name_of(&name, domain, event));
}

static int push_event(const nvtxEventAttributes_t *event)
{
	return push_in_domain(NULL, event);
}

static int push_narrow(const char *text)
{
	return ranges_push(DEFAULT_DOMAIN, text ?: UNNAMED);
}

static int push_wide(const wchar_t *text)
{
	return push_narrow(append_wide(&(struct name){ 0 }, text));
}

static int pop_in_domain(nvtxDomainHandle_t domain)
{
	return ranges_pop((uintptr_t)domain);
}

static int pop(void)
{
	return ranges_pop(DEFAULT_DOMAIN);
}

static nvtxRangeId_t start_in_domain(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
	struct name name;

	return ranges_start(name_of(&name, domain, event));
}

static nvtxRangeId_t start_event(const nvtxEventAttributes_t *event)
{
	return start_in_domain(NULL, event);
}

static nvtxRangeId_t start_narrow(const char *text)
{
	return ranges_start(text ?: UNNAMED);
}

static nvtxRangeId_t start_wide(const wchar_t *text)
{
	return start_narrow(append_wide(&(struct name){ 0 }, text));
}

static void end_in_domain(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
	ranges_end(id);
}

static nvtxStringHandle_t register_narrow(nvtxDomainHandle_t domain, const char *text)
{
	return (nvtxStringHandle_t)register_text(append(&(struct name){ 0 }, text ?: UNNAMED));
}

static nvtxStringHandle_t register_wide(nvtxDomainHandle_t domain, const wchar_t *text)
{
	return register_narrow(domain, append_wide(&(struct name){ 0 }, text));
}

static nvtxDomainHandle_t create_domain_narrow(const char *text)
{
	return (nvtxDomainHandle_t)register_narrow(NULL, text);
}

static nvtxDomainHandle_t create_domain_wide(const wchar_t *text)
{
	return (nvtxDomainHandle_t)register_wide(NULL, text);
}

/* The comparison has the compiler check each function against NVTX's type for it. */
#define HANDLER(module, call, function)                                                     \
	{                                                                                   \
		NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##call,                       \
			(NvtxFunctionPointer)(1 ? (function) : (nvtx##call##_impl_fntype)0) \
	}

static const struct {
	NvtxCallbackModule module;
	unsigned int id;
	NvtxFunctionPointer function;
} handlers[] = {
	HANDLER(CORE, RangePushEx, push_event),
	HANDLER(CORE, RangePushA, push_narrow),
	HANDLER(CORE, RangePushW, push_wide),
	HANDLER(CORE, RangePop, pop),
	HANDLER(CORE, RangeStartEx, start_event),
	HANDLER(CORE, RangeStartA, start_narrow),
	HANDLER(CORE, RangeStartW, start_wide),
	HANDLER(CORE, RangeEnd, ranges_end),
	HANDLER(CORE2, DomainRangePushEx, push_in_domain),
	HANDLER(CORE2, DomainRangePop, pop_in_domain),
	HANDLER(CORE2, DomainRangeStartEx, start_in_domain),
	HANDLER(CORE2, DomainRangeEnd, end_in_domain),
	HANDLER(CORE2, DomainRegisterStringA, register_narrow),
	HANDLER(CORE2, DomainRegisterStringW, register_wide),
	HANDLER(CORE2, DomainCreateA, create_domain_narrow),
	HANDLER(CORE2, DomainCreateW, create_domain_wide),
};

static bool usable;

static void lock_registered(void)
{
	pthread_mutex_lock(&registered_lock);
}

static void unlock_registered(void)
{
	pthread_mutex_unlock(&registered_lock);
}

static void prepare(void)
{
	usable = !ranges_init() &&
		 !pthread_atfork(lock_registered, unlock_registered, unlock_registered);
}

__attribute__((visibility("default"))) int
InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);

	pthread_once(&once, prepare);
	if (!usable || !callbacks)
		return 0;
	for (size_t i = 0; i < LENGTH_OF(handlers); i++) {
		NvtxFunctionTable table = NULL;
		unsigned int size = 0;

		if (callbacks->GetModuleFunctionTable(handlers[i].module, &table, &size) &&
		    handlers[i].id < size && table[handlers[i].id])
			*table[handlers[i].id] = handlers[i].function;
	}
	return 1;
}
