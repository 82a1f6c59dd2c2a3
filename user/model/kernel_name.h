// SPDX-License-Identifier: BSD-2-Clause
/* The names of kernels and of other C++ functions. The texts returned are new strings. */
#pragma once

#include <stdbool.h>

/* The name itself if it is not a mangled C++ name. */
char *kernel_name_demangle(const char *name);
/* The same, without the return type and the parameters. */
char *kernel_name_demangle_plain(const char *name);
/* Whether a mangled name holds a function's own name, less its scope and template arguments. */
bool kernel_name_mentions(const char *mangled, const char *function);

/*
 * Drops the return type, namespaces and parameters of a demangled name, and of its template
 * arguments keeps the one that says most: vectorized_elementwise_kernel<CUDAFunctor_add>.
 */
char *kernel_name_shorten(const char *demangled);
