// SPDX-License-Identifier: BSD-2-Clause
/* Foretells, from outside, which libcupti a process's agent will take. */
#pragma once

/* A new string: the path as the process sees it, or NULL. */
char *doctor_find_cupti(int proc_fd);
/* The same for a mapped file whose name begins so. */
char *doctor_find_mapped(int proc_fd, const char *name);
