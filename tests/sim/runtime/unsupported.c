// SPDX-License-Identifier: BSD-2-Clause
/*
 * A library such as PyTorch fails to load unless every function it links to exists. So each one in
 * the header gets a weak definition that says it is not simulated, and the other files override.
 */
#include "runtime/runtime.h"

static int refuse(const char *name)
{
	fprintf(stderr, "gpusim: %s is not simulated\n", name);
	return runtime_note_error(cudaErrorNotSupported);
}

#define UNSUPPORTED(name)                               \
	__attribute__((weak)) EXPORT(int, name, (void)) \
	{                                               \
		return refuse(#name);                   \
	}

#include "runtime_functions.inc"
