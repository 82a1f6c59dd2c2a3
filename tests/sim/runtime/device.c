// SPDX-License-Identifier: BSD-2-Clause
/* Choosing, describing and synchronising devices. */
#include "runtime/runtime.h"

/*
 * CUDA 13 took fields out of cudaDeviceProp, and this file is built for both layouts from one set
 * of headers. So each row gives both offsets, and the one that the headers know is checked.
 */
#define PICK(major, in_12, in_13) ((major) == 12 ? (in_12) : (in_13))
#define HEADER_MAJOR (CUDA_VERSION / 1000)
#define OFFSET(field, in_12, in_13)                                       \
	(PICK(SIM_MAJOR, in_12, in_13) +                                  \
	 0 * sizeof(struct {                                              \
		 _Static_assert(offsetof(struct cudaDeviceProp, field) == \
					PICK(HEADER_MAJOR, in_12, in_13), \
				#field " has moved");                     \
		 char unused;                                             \
	 }))
#define FIELD(field, in_12, in_13, attribute)                                \
	{                                                                    \
		OFFSET(field, in_12, in_13), CU_DEVICE_ATTRIBUTE_##attribute \
	}
#define PROPERTIES_SIZE PICK(SIM_MAJOR, 1032, 1008)

/* Each is an int, or the low half of a little-endian size_t. */
static const struct {
	size_t offset;
	CUdevice_attribute attribute;
} fields[] = {
	FIELD(sharedMemPerBlock, 296, 296, MAX_SHARED_MEMORY_PER_BLOCK),
	FIELD(regsPerBlock, 304, 304, MAX_REGISTERS_PER_BLOCK),
	FIELD(warpSize, 308, 308, WARP_SIZE),
	FIELD(maxThreadsPerBlock, 320, 320, MAX_THREADS_PER_BLOCK),
	FIELD(maxThreadsDim[0], 324, 324, MAX_BLOCK_DIM_X),
	FIELD(maxThreadsDim[1], 328, 328, MAX_BLOCK_DIM_Y),
	FIELD(maxThreadsDim[2], 332, 332, MAX_BLOCK_DIM_Z),
	FIELD(maxGridSize[0], 336, 336, MAX_GRID_DIM_X),
	FIELD(maxGridSize[1], 340, 340, MAX_GRID_DIM_Y),
	FIELD(maxGridSize[2], 344, 344, MAX_GRID_DIM_Z),
	FIELD(totalConstMem, 352, 352, TOTAL_CONSTANT_MEMORY),
	FIELD(major, 360, 360, COMPUTE_CAPABILITY_MAJOR),
	FIELD(minor, 364, 364, COMPUTE_CAPABILITY_MINOR),
	FIELD(multiProcessorCount, 388, 384, MULTIPROCESSOR_COUNT),
	FIELD(canMapHostMemory, 400, 392, CAN_MAP_HOST_MEMORY),
	FIELD(concurrentKernels, 576, 560, CONCURRENT_KERNELS),
	FIELD(pciBusID, 584, 568, PCI_BUS_ID),
	FIELD(asyncEngineCount, 600, 584, ASYNC_ENGINE_COUNT),
	FIELD(unifiedAddressing, 604, 588, UNIFIED_ADDRESSING),
	FIELD(l2CacheSize, 616, 596, L2_CACHE_SIZE),
	FIELD(maxThreadsPerMultiProcessor, 624, 604, MAX_THREADS_PER_MULTIPROCESSOR),
	FIELD(streamPrioritiesSupported, 628, 608, STREAM_PRIORITIES_SUPPORTED),
	FIELD(sharedMemPerMultiprocessor, 640, 624, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
	FIELD(regsPerMultiprocessor, 648, 632, MAX_REGISTERS_PER_MULTIPROCESSOR),
	FIELD(managedMemory, 652, 636, MANAGED_MEMORY),
	FIELD(cooperativeLaunch, 688, 668, COOPERATIVE_LAUNCH),
	FIELD(sharedMemPerBlockOptin, 696, 672, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
	FIELD(maxBlocksPerMultiProcessor, 712, 688, MAX_BLOCKS_PER_MULTIPROCESSOR),
	FIELD(memoryPoolsSupported, 744, 720, MEMORY_POOLS_SUPPORTED),
};

static int get_properties(const struct driver *cu, char *properties, int device)
{
	if (!properties)
		return cudaErrorInvalidValue;
	memset(properties, 0, PROPERTIES_SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		cu->cuDeviceGetAttribute((int *)(properties + fields[i].offset),
					 fields[i].attribute, device);
	cu->cuDeviceGetUuid((CUuuid *)(properties + OFFSET(uuid, 256, 256)), device);
	cu->cuDeviceTotalMem((size_t *)(properties + OFFSET(totalGlobalMem, 288, 288)), device);
	return cu->cuDeviceGetName(properties, 256, device);
}

static int enable_peer_access(const struct driver *cu, int device, unsigned int flags)
{
	CUcontext peer;

	return runtime_primary_context(device, &peer) ?:
							(int)cu->cuCtxEnablePeerAccess(peer, flags);
}

static int set_flags(const struct driver *cu, unsigned int flags)
{
	int device;

	return runtime_current_device(&device) ?:
						 (int)cu->cuDevicePrimaryCtxSetFlags(device, flags);
}

#if SIM_MAJOR == 12
API(cudaGetDeviceProperties_v2, NEEDS_DRIVER, (char *properties, int device),
    get_properties(cu, properties, device));
#endif
API(cudaGetDeviceProperties, NEEDS_DRIVER, (char *properties, int device),
    get_properties(cu, properties, device));
API(cudaGetDeviceCount, NEEDS_DRIVER, (int *count), cu->cuDeviceGetCount(count));
API(cudaGetDevice, NEEDS_DRIVER, (int *device), runtime_current_device(device));
API(cudaSetDevice, NEEDS_DRIVER, (int device), runtime_use_device(device));
API(cudaSetDeviceFlags, NEEDS_DRIVER, (unsigned int flags), set_flags(cu, flags));
API(cudaDeviceReset, NEEDS_DRIVER, (void), runtime_reset_device());
API(cudaDeviceGetAttribute, NEEDS_DRIVER, (int *value, int attribute, int device),
    cu->cuDeviceGetAttribute(value, attribute, device));
API(cudaDeviceGetPCIBusId, NEEDS_DRIVER, (char *id, int size, int device),
    cu->cuDeviceGetPCIBusId(id, size, device));
API(cudaDeviceCanAccessPeer, NEEDS_DRIVER, (int *can, int device, int peer),
    cu->cuDeviceCanAccessPeer(can, device, peer));
API(cudaDeviceEnablePeerAccess, NEEDS_CONTEXT, (int peer, unsigned int flags),
    enable_peer_access(cu, peer, flags));
API(cudaDeviceGetStreamPriorityRange, NEEDS_CONTEXT, (int *least, int *greatest),
    cu->cuCtxGetStreamPriorityRange(least, greatest));
API(cudaDeviceSetLimit, NEEDS_CONTEXT, (int limit, size_t value), cu->cuCtxSetLimit(limit, value));
API(cudaDeviceSynchronize, NEEDS_CONTEXT, (void),
    cu->synchronize_context ? cu->synchronize_context(NULL) : cu->cuCtxSynchronize());

/* There is no profiler to start or stop. */
API(cudaProfilerStart, NEEDS_CONTEXT, (void), cudaSuccess);
API(cudaProfilerStop, NEEDS_CONTEXT, (void), cudaSuccess);
