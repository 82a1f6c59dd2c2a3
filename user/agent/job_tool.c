// SPDX-License-Identifier: BSD-2-Clause
#include "agent/job_tool.h"

#include <errno.h>
#include <stdio.h>

#include "agent/channel.h"
#include "agent/cupti_library.h"
#include "agent/loaded_object.h"
#include "agent/redirect.h"
#include "agent/session.h"
#include "base/macros.h"
#include "base/text.h"

enum effect {
	EFFECT_SUBSCRIBES,
	EFFECT_UNSUBSCRIBES,
	EFFECT_SETS_UP_RECORDS,
	EFFECT_FINALIZES,
};

/* Kineto begins with its subscription, or in newer releases with its clock or its buffers. */
#define INTERCEPTED(X)                                               \
	X(Subscribe, EFFECT_SUBSCRIBES)                              \
	X(Subscribe_v2, EFFECT_SUBSCRIBES)                           \
	X(Unsubscribe, EFFECT_UNSUBSCRIBES)                          \
	X(SetThreadIdType, EFFECT_SETS_UP_RECORDS)                   \
	X(ActivitySetAttribute, EFFECT_SETS_UP_RECORDS)              \
	X(ActivityRegisterTimestampCallback, EFFECT_SETS_UP_RECORDS) \
	X(ActivityRegisterCallbacks, EFFECT_SETS_UP_RECORDS)         \
	X(ActivityEnable, EFFECT_SETS_UP_RECORDS)                    \
	X(ActivityEnableContext, EFFECT_SETS_UP_RECORDS)             \
	X(ActivityEnableAndDump, EFFECT_SETS_UP_RECORDS)             \
	X(Finalize, EFFECT_FINALIZES)

/* None takes more than four arguments, and each of those travels in an integer register. */
typedef CUptiResult cupti_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static int calls_under_way;
static bool subscribed;
/* Until it finalizes: between two runs it may count on its callbacks being in place. */
static bool has_records;

static void note_effect(enum effect effect)
{
	if (effect == EFFECT_SETS_UP_RECORDS)
		STORE(has_records, true);
	else
		STORE(subscribed, effect == EFFECT_SUBSCRIBES);
	if (effect != EFFECT_FINALIZES)
		return;
	STORE(has_records, false);
	session_note_finalized();
}

static CUptiResult pass_on(cupti_function *original, enum effect effect, const uintptr_t *arguments)
{
	int saved_errno = errno;
	CUptiResult result;
	bool is_the_jobs;

	__atomic_fetch_add(&calls_under_way, 1, __ATOMIC_SEQ_CST);
	is_the_jobs = session_give_way();
	errno = saved_errno;
	result = original(arguments[0], arguments[1], arguments[2], arguments[3]);
	if (is_the_jobs && !result)
		note_effect(effect);
	__atomic_fetch_sub(&calls_under_way, 1, __ATOMIC_SEQ_CST);
	return result;
}

#define DEFINE_REPLACEMENT(name, effect)                                                 \
	static cupti_function *original_##name;                                          \
	static CUptiResult on_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) \
	{                                                                                \
		return pass_on(original_##name, effect, (uintptr_t[]){ a, b, c, d });    \
	}
INTERCEPTED(DEFINE_REPLACEMENT)

void job_tool_intercept(void)
{
#define REDIRECT(name, effect) { "cupti" #name, on_##name, (void **)&original_##name },
	static const struct redirect redirects[] = { INTERCEPTED(REDIRECT) };

	redirect_symbols(cupti.handle, redirects, LENGTH_OF(redirects));
}

bool job_tool_holds_cupti(void)
{
	return LOAD(calls_under_way) || LOAD(subscribed) || LOAD(has_records);
}

void job_tool_note_unseen(void)
{
	STORE(has_records, true);
}

struct cupti_search {
	bool has_torch_cuda;
	const char *torch_without_libcupti;
};

static void tell_of_other_cupti(const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

	snprintf(channel->other_cupti, sizeof(channel->other_cupti), "%s",
		 *name ? name : program_invocation_short_name);
	STORE(channel->has_other_cupti, true);
}

/* Undefined symbols come first, and are in no hash chain. */
static bool imports_cupti(const struct loaded_object *object)
{
	size_t count = object->gnu_hash ? object->gnu_hash[1] : loaded_object_symbol_count(object);

	for (size_t i = 0; i < count; i++) {
		if (text_starts_with(object->names + object->symbols[i].st_name, "cuptiActivity"))
			return true;
	}
	return false;
}

/* Some builds of PyTorch link CUPTI into the library that holds Kineto, and hide its symbols. */
static int examine(struct dl_phdr_info *info, size_t size, void *context)
{
	struct loaded_object object = loaded_object_read(info);
	struct cupti_search *search = context;

	if (strstr(info->dlpi_name, "/libtorch_cpu.so") && !imports_cupti(&object))
		search->torch_without_libcupti = info->dlpi_name;
	search->has_torch_cuda |= strstr(info->dlpi_name, "/libtorch_cuda.so") != NULL;
	if (search->has_torch_cuda && search->torch_without_libcupti)
		tell_of_other_cupti(search->torch_without_libcupti);
	else if (loaded_object_exports(&object, "cuptiSubscribe") &&
		 !loaded_object_protection(info, (uintptr_t)cupti.Subscribe))
		tell_of_other_cupti(info->dlpi_name);
	return channel->has_other_cupti != 0;
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads)
{
	*(uint64_t *)loads = info->dlpi_adds;
	return 1;
}

void job_tool_find_other_cupti(void)
{
	static uint64_t examined_loads;
	static uint32_t examined_pid;
	uint64_t loads = 0;

	dl_iterate_phdr(count_loads, &loads);
	if (channel->has_other_cupti || (loads == examined_loads && channel->pid == examined_pid))
		return;
	examined_loads = loads;
	examined_pid = channel->pid;
	dl_iterate_phdr(examine, &(struct cupti_search){ 0 });
}
