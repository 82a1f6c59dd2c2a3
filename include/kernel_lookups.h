// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The events from which kernels get their names where CUPTI gives none. */
#pragma once

#include "probe_events.h"

#define KERNEL_NAME_MAX 8192

/* Takes the API number's place in a cookie, and in the header of a PROBE_LOOKUP. */
enum lookup_role {
	LOOKUP_IN_MODULE,  /* (CUfunction *, CUmodule, name) */
	LOOKUP_IN_LIBRARY, /* (CUkernel *, CUlibrary, name) */
	LOOKUP_OF_KERNEL,  /* (CUfunction *, CUkernel) */
	/* The rest end the life of handles, and have no return probe. */
	LOOKUP_END_MODULE,
	LOOKUP_END_LIBRARY,
	LOOKUP_END_CONTEXT,
};

/* PROBE_LOOKUP. A name follows, which is empty if there is none or it could not be read. */
struct probe_lookup {
	struct probe_header header;
	__u64 handle;
	__u64 owner; /* the module, library or kernel */
};

/* PROBE_HOST_STUB: a libcudart launch has begun. Its object is the stub that it was given. */
struct probe_host_stub {
	struct probe_call call;
	__u64 first_stack; /* as in a native stack */
};
