// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/kernel_names.h"

#include "model/kernel_name.h"

/* PyTorch has some tens of thousands of kernels. */
#define HANDLES_MAX (1 << 18)

struct named_handle {
	uint64_t handle;
	uint64_t owner;
	uint32_t name; /* string */
	enum lookup_role role;
};

struct known_stub {
	struct stub_key {
		uint32_t function, kernel;
	} key;
	bool is_stub;
};

static void forget_after_drops(struct kernel_names *names, uint32_t drops)
{
	if (drops != names->drops_seen)
		map_free(&names->handles);
	names->drops_seen = drops;
}

/* A library's modules and functions go with it, and we do not know which they are. */
static bool may_end(const struct named_handle *known, const struct probe_lookup *event)
{
	if (known->role == LOOKUP_IN_LIBRARY)
		return event->header.api == LOOKUP_END_LIBRARY && known->owner == event->owner;
	return event->header.api != LOOKUP_END_MODULE || known->owner == event->owner;
}

static uint32_t name_of(const struct kernel_names *names, uint64_t handle)
{
	const struct named_handle *known = map_find(&names->handles, &handle);

	return known ? known->name : 0;
}

void kernel_names_take_lookup(struct kernel_names *names, struct definer *definer,
			      const struct probe_lookup *event, uint32_t drops)
{
	const char *text = (const char *)(event + 1);
	struct named_handle *known;
	uint32_t name;

	forget_after_drops(names, drops);
	if (event->header.api >= LOOKUP_END_MODULE) {
		map_each(known, &names->handles) {
			if (may_end(known, event))
				map_delete(&names->handles, known);
		}
		return;
	}
	if (map_count(&names->handles) == HANDLES_MAX)
		map_free(&names->handles);
	if (event->header.api == LOOKUP_OF_KERNEL)
		name = name_of(names, event->owner);
	else
		name = *text ? definer_string(definer, text) : 0;
	*map_obtain(&names->handles, &event->handle, struct named_handle) =
		(struct named_handle){ event->handle, event->owner, name, event->header.api };
}

uint32_t kernel_names_find(struct kernel_names *names, struct runtime_launch *begun,
			   const struct probe_call *launch, uint32_t drops)
{
	uint32_t from_stub = begun->kernel;

	forget_after_drops(names, drops);
	begun->kernel = 0;
	/* The libcudart launch may have failed before it reached the driver. */
	if (begun->drops_seen != drops ||
	    memcmp(begun->grid, launch->grid, sizeof(begun->grid)) != 0 ||
	    memcmp(begun->block, launch->block, sizeof(begun->block)) != 0)
		from_stub = 0;
	return name_of(names, launch->object) ?: from_stub;
}

uint32_t host_stubs_skip(struct host_stubs *stubs, const struct definer *definer, uint32_t stack,
			 uint32_t kernel)
{
	struct frame frame = stack ? definer_frame_at(definer, stack) : (struct frame){ 0 };
	struct stub_key key = { frame.function, kernel };
	struct known_stub *known;

	if (frame.kind != FRAME_NATIVE || frame.line || !kernel)
		return stack;
	known = map_find(&stubs->known, &key);
	if (!known) {
		char *plain =
			kernel_name_demangle_plain(string_pool_text(&definer->strings, kernel));

		known = map_obtain(&stubs->known, &key, struct known_stub);
		known->is_stub =
			!strcmp(plain, string_pool_text(&definer->strings, frame.function));
		free(plain);
	}
	return known->is_stub ? frame.caller : stack;
}

void kernel_names_free(struct kernel_names *names)
{
	map_free(&names->handles);
}

void host_stubs_free(struct host_stubs *stubs)
{
	map_free(&stubs->known);
}
