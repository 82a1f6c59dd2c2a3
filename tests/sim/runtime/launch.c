// SPDX-License-Identifier: BSD-2-Clause
/* Kernel launches, from the <<<>>> glue of nvcc 12 and 13 or called directly. */
#include "runtime/runtime.h"

/* A launch's arguments may themselves contain launches. */
#define MAX_NESTING 8

static __thread struct configuration {
	dim3 grid, block;
	size_t shared_bytes;
	CUstream stream;
} configurations[MAX_NESTING];
static __thread unsigned int nesting;

EXPORT(unsigned int, __cudaPushCallConfiguration,
       (dim3 grid, dim3 block, size_t shared_bytes, CUstream stream))
{
	if (nesting == MAX_NESTING)
		return runtime_note_error(cudaErrorInvalidConfiguration);
	configurations[nesting++] = (struct configuration){ grid, block, shared_bytes, stream };
	return cudaSuccess;
}

EXPORT(int, __cudaPopCallConfiguration,
       (dim3 *grid, dim3 *block, size_t *shared_bytes, CUstream *stream))
{
	const struct configuration *top;

	if (!nesting)
		return runtime_note_error(cudaErrorMissingConfiguration);
	top = &configurations[--nesting];
	*grid = top->grid;
	*block = top->block;
	*shared_bytes = top->shared_bytes;
	*stream = top->stream;
	return cudaSuccess;
}

/* Evaluates the expression with `function` set from the parameter `kernel`. */
#define ON_KERNEL(expression)                                                 \
	({                                                                    \
		CUfunction function;                                          \
		registry_find_kernel(kernel, &function) ?: (int)(expression); \
	})

static int launch_configured(const struct driver *cu, const cudaLaunchConfig_t *from,
			     CUfunction function, void **arguments)
{
	CUlaunchConfig config = {};

	if (!from)
		return cudaErrorInvalidValue;
	config.gridDimX = from->gridDim.x;
	config.gridDimY = from->gridDim.y;
	config.gridDimZ = from->gridDim.z;
	config.blockDimX = from->blockDim.x;
	config.blockDimY = from->blockDim.y;
	config.blockDimZ = from->blockDim.z;
	config.sharedMemBytes = from->dynamicSmemBytes;
	config.hStream = from->stream;
	config.attrs = (CUlaunchAttribute *)from->attrs;
	config.numAttrs = from->numAttrs;
	return cu->cuLaunchKernelEx(&config, function, arguments, NULL);
}

#define LAUNCH_PARAMETERS                                                                  \
	(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes, \
	 CUstream stream)
#define SHAPE grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes, stream

STREAM_API(cudaLaunchKernel, _ptsz, LAUNCH_PARAMETERS,
	   ON_KERNEL(cu->cuLaunchKernel(function, SHAPE, arguments, NULL)));
STREAM_API(cudaLaunchCooperativeKernel, _ptsz, LAUNCH_PARAMETERS,
	   ON_KERNEL(cu->cuLaunchCooperativeKernel(function, SHAPE, arguments)));
STREAM_API(cudaLaunchKernelExC, _ptsz,
	   (const cudaLaunchConfig_t *config, const void *kernel, void **arguments),
	   ON_KERNEL(launch_configured(cu, config, function, arguments)));

/* The handle is the driver's, not the stub's address: nothing promises that they are equal. */
API(__cudaGetKernel, NEEDS_DRIVER, (CUfunction *handle, const void *stub),
    registry_find_kernel(stub, handle));

/* As in the real runtime, these enter cudaLaunchKernel, so probing both sees a launch twice. */
EXPORT(int, __cudaLaunchKernel, LAUNCH_PARAMETERS)
{
	return sim_cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

EXPORT(int, __cudaLaunchKernel_ptsz, LAUNCH_PARAMETERS)
{
	return sim_cudaLaunchKernel_ptsz(kernel, grid, block, arguments, shared_bytes, stream);
}

/* The struct grows between releases, so only the fields that all of them have are written. */
static int get_attributes(const struct driver *cu, struct cudaFuncAttributes *to,
			  CUfunction function)
{
	if (!to)
		return cudaErrorInvalidValue;
	memset(to, 0, offsetof(struct cudaFuncAttributes, clusterDimMustBeSet));
	cu->cuFuncGetAttribute(&to->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
	cu->cuFuncGetAttribute(&to->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION, function);
	cu->cuFuncGetAttribute(&to->binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION, function);
	cu->cuFuncGetAttribute(&to->maxDynamicSharedSizeBytes,
			       CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function);
	return cu->cuFuncGetAttribute(&to->maxThreadsPerBlock,
				      CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
}

API(cudaFuncGetAttributes, NEEDS_CONTEXT, (struct cudaFuncAttributes *to, const void *kernel),
    ON_KERNEL(get_attributes(cu, to, function)));
API(cudaFuncSetAttribute, NEEDS_CONTEXT, (const void *kernel, int attribute, int value),
    ON_KERNEL(cu->cuFuncSetAttribute(function, attribute, value)));
API(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, NEEDS_CONTEXT,
    (int *blocks, const void *kernel, int threads, size_t shared_bytes, unsigned int flags),
    ON_KERNEL(cu->cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads,
							      shared_bytes)));
