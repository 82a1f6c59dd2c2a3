// SPDX-License-Identifier: BSD-2-Clause
/* Allocating, copying and filling memory. */
#include "runtime/runtime.h"

/* Like the real runtime, these two pick the driver function for the direction. */
static int copy(const struct driver *cu, void *to, const void *from, size_t size, int kind)
{
	switch (kind) {
	case cudaMemcpyHostToDevice:
		return cu->cuMemcpyHtoD((CUdeviceptr)to, from, size);
	case cudaMemcpyDeviceToHost:
		return cu->cuMemcpyDtoH(to, (CUdeviceptr)from, size);
	case cudaMemcpyDeviceToDevice:
		return cu->cuMemcpyDtoD((CUdeviceptr)to, (CUdeviceptr)from, size);
	case cudaMemcpyHostToHost:
	case cudaMemcpyDefault:
		return cu->cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, size);
	default:
		return cudaErrorInvalidMemcpyDirection;
	}
}

static int copy_async(const struct driver *cu, void *to, const void *from, size_t size, int kind,
		      CUstream stream)
{
	switch (kind) {
	case cudaMemcpyHostToDevice:
		return cu->cuMemcpyHtoDAsync((CUdeviceptr)to, from, size, stream);
	case cudaMemcpyDeviceToHost:
		return cu->cuMemcpyDtoHAsync(to, (CUdeviceptr)from, size, stream);
	case cudaMemcpyDeviceToDevice:
		return cu->cuMemcpyDtoDAsync((CUdeviceptr)to, (CUdeviceptr)from, size, stream);
	case cudaMemcpyHostToHost:
	case cudaMemcpyDefault:
		return cu->cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, size, stream);
	default:
		return cudaErrorInvalidMemcpyDirection;
	}
}

static int get_pointer_attributes(const struct driver *cu, struct cudaPointerAttributes *to,
				  void *pointer)
{
	CUdeviceptr address = (CUdeviceptr)pointer;
	unsigned int type, managed;

	if (!to)
		return cudaErrorInvalidValue;
	if (cu->cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address)) {
		to->type = cudaMemoryTypeUnregistered;
		to->device = cudaInvalidDeviceId;
		to->devicePointer = NULL;
		to->hostPointer = pointer;
		return cudaSuccess;
	}
	cu->cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address);
	to->type = managed ? cudaMemoryTypeManaged : (enum cudaMemoryType)type;
	to->devicePointer = pointer;
	to->hostPointer = to->type == cudaMemoryTypeDevice ? NULL : pointer;
	return cu->cuPointerGetAttribute(&to->device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
}

/* The runtime answers a request for nothing with NULL, where the driver fails. */
#define UNLESS_EMPTY(expression) (address && !size ? (*address = 0, CUDA_SUCCESS) : (expression))

API(cudaMalloc, NEEDS_CONTEXT, (CUdeviceptr *address, size_t size),
    UNLESS_EMPTY(cu->cuMemAlloc(address, size)));
API(cudaMallocPitch, NEEDS_CONTEXT,
    (CUdeviceptr *address, size_t *pitch, size_t width, size_t height),
    cu->cuMemAllocPitch(address, pitch, width, height, 4));
API(cudaMallocManaged, NEEDS_CONTEXT, (CUdeviceptr *address, size_t size, unsigned int flags),
    cu->cuMemAllocManaged(address, size, flags));
API(cudaMallocHost, NEEDS_CONTEXT, (void **address, size_t size),
    UNLESS_EMPTY(cu->cuMemHostAlloc(address, size, 0)));
API(cudaHostAlloc, NEEDS_CONTEXT, (void **address, size_t size, unsigned int flags),
    UNLESS_EMPTY(cu->cuMemHostAlloc(address, size, flags)));
STREAM_API(cudaMallocAsync, _ptsz, (CUdeviceptr *address, size_t size, CUstream stream),
	   UNLESS_EMPTY(cu->cuMemAllocAsync(address, size, stream)));
API(cudaFree, NEEDS_CONTEXT, (CUdeviceptr address),
    address ? cu->cuMemFree(address) : CUDA_SUCCESS);
API(cudaFreeHost, NEEDS_CONTEXT, (void *address), cu->cuMemFreeHost(address));
STREAM_API(cudaFreeAsync, _ptsz, (CUdeviceptr address, CUstream stream),
	   cu->cuMemFreeAsync(address, stream));
API(cudaHostRegister, NEEDS_CONTEXT, (void *address, size_t size, unsigned int flags),
    cu->cuMemHostRegister(address, size, flags));
API(cudaHostUnregister, NEEDS_CONTEXT, (void *address), cu->cuMemHostUnregister(address));
API(cudaHostGetDevicePointer, NEEDS_CONTEXT, (void **address, CUdeviceptr host, unsigned int flags),
    cu->cuPointerGetAttribute(address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, host));
API(cudaMemGetInfo, NEEDS_CONTEXT, (size_t *available, size_t *total),
    cu->cuMemGetInfo(available, total));
API(cudaPointerGetAttributes, NEEDS_DRIVER, (struct cudaPointerAttributes *to, void *pointer),
    get_pointer_attributes(cu, to, pointer));

STREAM_API(cudaMemcpy, _ptds, (void *to, const void *from, size_t size, int kind),
	   copy(cu, to, from, size, kind));
STREAM_API(cudaMemcpyAsync, _ptsz,
	   (void *to, const void *from, size_t size, int kind, CUstream stream),
	   copy_async(cu, to, from, size, kind, stream));
STREAM_API(cudaMemset, _ptds, (CUdeviceptr to, int value, size_t size),
	   cu->cuMemsetD8(to, value, size));
STREAM_API(cudaMemsetAsync, _ptsz, (CUdeviceptr to, int value, size_t size, CUstream stream),
	   cu->cuMemsetD8Async(to, value, size, stream));

#define BETWEEN_DEVICES(expression)                                                      \
	({                                                                               \
		CUcontext to_context, from_context;                                      \
		int error = runtime_primary_context(to_device, &to_context) ?:           \
				    runtime_primary_context(from_device, &from_context); \
		error ?: (int)(expression);                                              \
	})

API(cudaMemcpyPeer, NEEDS_CONTEXT,
    (CUdeviceptr to, int to_device, CUdeviceptr from, int from_device, size_t size),
    BETWEEN_DEVICES(cu->cuMemcpyPeer(to, to_context, from, from_context, size)));
API(cudaMemcpyPeerAsync, NEEDS_CONTEXT,
    (CUdeviceptr to, int to_device, CUdeviceptr from, int from_device, size_t size,
     CUstream stream),
    BETWEEN_DEVICES(cu->cuMemcpyPeerAsync(to, to_context, from, from_context, size, stream)));

#define SHAPE_PARAMETERS                                                                    \
	CUdeviceptr to, size_t to_pitch, CUdeviceptr from, size_t from_pitch, size_t width, \
		size_t height, int kind
#define SHAPE                                                      \
	(&(CUDA_MEMCPY2D){ .dstMemoryType = CU_MEMORYTYPE_UNIFIED, \
			   .dstDevice = to,                        \
			   .dstPitch = to_pitch,                   \
			   .srcMemoryType = CU_MEMORYTYPE_UNIFIED, \
			   .srcDevice = from,                      \
			   .srcPitch = from_pitch,                 \
			   .WidthInBytes = width,                  \
			   .Height = height })

STREAM_API(cudaMemcpy2D, _ptds, (SHAPE_PARAMETERS), cu->cuMemcpy2DUnaligned(SHAPE));
STREAM_API(cudaMemcpy2DAsync, _ptsz, (SHAPE_PARAMETERS, CUstream stream),
	   cu->cuMemcpy2DAsync(SHAPE, stream));

/* Evaluates the expression with `variable` set from the parameter `symbol`. */
#define ON_VARIABLE(expression)                                            \
	({                                                                 \
		char *variable;                                            \
		registry_find_variable(symbol, &variable) ?: (expression); \
	})

API(cudaGetSymbolAddress, NEEDS_CONTEXT, (char **address, const void *symbol),
    registry_find_variable(symbol, address));
STREAM_API(cudaMemcpyToSymbol, _ptds,
	   (const void *symbol, const void *from, size_t size, size_t offset, int kind),
	   ON_VARIABLE(copy(cu, variable + offset, from, size, kind)));
STREAM_API(cudaMemcpyFromSymbol, _ptds,
	   (void *to, const void *symbol, size_t size, size_t offset, int kind),
	   ON_VARIABLE(copy(cu, to, variable + offset, size, kind)));
