// SPDX-License-Identifier: BSD-2-Clause
/* Both return a new string. */
#pragma once

/* The name itself if it is not a mangled C++ name. */
char *kernel_name_demangle(const char *name);

/*
 * Drops the return type, namespaces and parameters of a demangled name, and of its template
 * arguments keeps the one that says most: vectorized_elementwise_kernel<CUDAFunctor_add>.
 */
char *kernel_name_shorten(const char *demangled);
