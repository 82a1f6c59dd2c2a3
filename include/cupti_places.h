// SPDX-License-Identifier: BSD-2-Clause
/* Where the agent looks for libcupti, and where doctor therefore looks too. */
#pragma once

static const char *const cupti_sonames[] = { "libcupti.so.13", "libcupti.so.12", "libcupti.so.11.8",
					     "libcupti.so" };

/* Relative to libcudart's directory: a toolkit or conda, pip's wheels, an older toolkit. */
static const char *const cupti_near_runtime[] = { ".", "../../cuda_cupti/lib",
						  "../extras/CUPTI/lib64",
						  "../../../extras/CUPTI/lib64" };

/* What comes before one of these, in the path of an extension module, is a lib/python3.N. */
static const char *const python_folders[] = { "/site-packages/", "/dist-packages/",
					      "/lib-dynload/" };

/* Relative to that: pip's wheels for CUDA 13 and before, Triton's copy, and conda. */
static const char *const cupti_near_python[] = {
	"site-packages/nvidia/cu13/lib",
	"site-packages/nvidia/cuda_cupti/lib",
	"dist-packages/nvidia/cu13/lib",
	"dist-packages/nvidia/cuda_cupti/lib",
	"site-packages/triton/backends/nvidia/lib/cupti",
	"..",
};

#define CUPTI_DEFAULT_TOOLKIT "/usr/local/cuda"
static const char *const cupti_in_toolkit[] = { "extras/CUPTI/lib64", "lib64" };
