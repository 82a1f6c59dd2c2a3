// SPDX-License-Identifier: BSD-2-Clause
/* The many spellings of a copy or memset, each turned into one struct transfer. */
#include "driver/driver.h"

static CUresult copy(struct call *call, CUdeviceptr to, CUdeviceptr from, size_t size,
		     CUstream stream, bool async)
{
	struct transfer transfer = {
		.to.base = (char *)to,
		.from.base = (char *)from,
		.width = size,
		.height = 1,
		.depth = 1,
	};

	return transfer_submit(call, transfer, 0, stream, async);
}

/* For the calls whose name says that an address is on the device. */
static CUresult check_device(CUdeviceptr address, size_t size)
{
	struct memory_place place;

	if (!size ||
	    (memory_locate((void *)address, size, &place) && place.kind != MEMORY_PAGEABLE))
		return CUDA_SUCCESS;
	return CUDA_ERROR_INVALID_VALUE;
}

static CUresult copy_on_device(struct call *call, CUdeviceptr to, CUdeviceptr from, size_t size,
			       CUstream stream, bool async)
{
	CUresult error = check_device(to, size) ?: check_device(from, size);

	return error ?: copy(call, to, from, size, stream, async);
}

static struct rows rows_from(CUmemorytype type, const void *host, CUdeviceptr device, size_t x,
			     size_t y, size_t z, size_t pitch, size_t height)
{
	char *base = type == CU_MEMORYTYPE_HOST ? (char *)host : (char *)device;

	/* There are no arrays, and transfer_submit() refuses a null address. */
	if (type == CU_MEMORYTYPE_ARRAY)
		return (struct rows){};
	return (struct rows){ base + (z * height + y) * pitch + x, pitch, pitch * height };
}

/* The 2D, 3D and peer structs name their fields alike, but share no layout. */
#define ROWS(shape, side, z, height)                                                     \
	rows_from((shape)->side##MemoryType, (shape)->side##Host, (shape)->side##Device, \
		  (shape)->side##XInBytes, (shape)->side##Y, z, (shape)->side##Pitch, height)

#define TRANSFER_3D(shape)                                                               \
	((struct transfer){ .to = ROWS(shape, dst, (shape)->dstZ, (shape)->dstHeight),   \
			    .from = ROWS(shape, src, (shape)->srcZ, (shape)->srcHeight), \
			    .width = (shape)->WidthInBytes,                              \
			    .height = (shape)->Height,                                   \
			    .depth = (shape)->Depth })

#define COPY_3D(shape, stream, async)                                            \
	((shape) ? transfer_submit(call, TRANSFER_3D(shape), 0, stream, async) : \
		   CUDA_ERROR_INVALID_VALUE)

static CUresult copy_2d(struct call *call, const CUDA_MEMCPY2D *shape, CUstream stream, bool async)
{
	struct transfer transfer = { .depth = 1 };

	if (!shape)
		return CUDA_ERROR_INVALID_VALUE;
	transfer.to = ROWS(shape, dst, 0, 0);
	transfer.from = ROWS(shape, src, 0, 0);
	transfer.width = shape->WidthInBytes;
	transfer.height = shape->Height;
	return transfer_submit(call, transfer, 0, stream, async);
}

static CUresult copy_batch(struct call *call, const CUdeviceptr *to, const CUdeviceptr *from,
			   const size_t *sizes, size_t count, CUstream stream)
{
	CUresult error = to && from && sizes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;

	for (size_t i = 0; i < count && !error; i++)
		error = copy(call, to[i], from[i], sizes[i], stream, true);
	return error;
}

static CUresult fill(struct call *call, CUdeviceptr to, size_t pitch, uint32_t value,
		     unsigned int size, size_t width, size_t height, CUstream stream, bool async)
{
	struct transfer transfer = {
		.to = { .base = (char *)to, .pitch = pitch },
		.width = width * size,
		.height = height,
		.depth = 1,
		.fill_size = size,
	};

	return transfer_submit(call, transfer, value, stream, async);
}

#define UNPACK(...) __VA_ARGS__

/* Defines a call's four forms. The expression can use `stream` and `async`. */
#define TRANSFER_API(name, async_name, parameters, expression) \
	STREAM_API(name, _ptds, parameters, ({ \
			   const CUstream stream = NULL; \
			   const bool async = false; \
			   expression; \
		   }));               \
	STREAM_API(async_name, _ptsz, (UNPACK parameters, CUstream stream), ({ \
			   const bool async = true; \
			   expression; \
		   }))

TRANSFER_API(cuMemcpy, cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t size),
	     copy(call, to, from, size, stream, async));
TRANSFER_API(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t size),
	     check_device(to, size) ?: copy(call, to, (CUdeviceptr)from, size, stream, async));
TRANSFER_API(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t size),
	     check_device(from, size) ?: copy(call, (CUdeviceptr)to, from, size, stream, async));
TRANSFER_API(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t size),
	     copy_on_device(call, to, from, size, stream, async));
TRANSFER_API(cuMemcpyPeer, cuMemcpyPeerAsync,
	     (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
	      size_t size),
	     copy(call, to, from, size, stream, async));
TRANSFER_API(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D *shape),
	     copy_2d(call, shape, stream, async));
TRANSFER_API(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, (const CUDA_MEMCPY3D *shape),
	     COPY_3D(shape, stream, async));
TRANSFER_API(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, (const CUDA_MEMCPY3D_PEER *shape),
	     COPY_3D(shape, stream, async));
STREAM_API(cuMemcpy2DUnaligned_v2, _ptds, (const CUDA_MEMCPY2D *shape),
	   copy_2d(call, shape, NULL, false));

#define MEMSET_API(bits, type)                                                          \
	TRANSFER_API(cuMemsetD##bits##_v2, cuMemsetD##bits##Async, \
		     (CUdeviceptr to, type value, size_t count), \
		     fill(call, to, 0, value, sizeof(type), count, 1, stream, async)); \
	TRANSFER_API(cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async, \
		     (CUdeviceptr to, size_t pitch, type value, size_t width, size_t height), \
		     fill(call, to, pitch, value, sizeof(type), width, height, stream, async))

MEMSET_API(8, uint8_t);
MEMSET_API(16, uint16_t);
MEMSET_API(32, uint32_t);

STREAM_API(cuMemcpyBatchAsync, _ptsz,
	   (CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, void *attributes,
	    size_t *attribute_indexes, size_t attribute_count, size_t *failed, CUstream stream),
	   copy_batch(call, to, from, sizes, count, stream));
STREAM_API(cuMemcpyBatchAsync_v2, _ptsz,
	   (CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, void *attributes,
	    size_t *attribute_indexes, size_t attribute_count, CUstream stream),
	   copy_batch(call, to, from, sizes, count, stream));
STREAM_API(cuMemcpyWithAttributesAsync, _ptsz,
	   (CUdeviceptr to, CUdeviceptr from, size_t size, void *attributes, CUstream stream),
	   copy(call, to, from, size, stream, true));

#if CUDA_VERSION >= 12080
static struct rows operand_rows(const CUmemcpy3DOperand *operand, const CUextent3D *extent)
{
	size_t pitch = operand->op.ptr.rowLength ?: extent->width;
	size_t height = operand->op.ptr.layerHeight ?: extent->height;

	if (operand->type != CU_MEMCPY_OPERAND_TYPE_POINTER)
		return (struct rows){};
	return (struct rows){ (char *)operand->op.ptr.ptr, pitch, pitch * height };
}

static CUresult copy_3d_batch(struct call *call, const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count,
			      CUstream stream)
{
	CUresult error = copies ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;

	for (size_t i = 0; i < count && !error; i++) {
		const CUextent3D *extent = &copies[i].extent;
		struct transfer transfer = {
			.to = operand_rows(&copies[i].dst, extent),
			.from = operand_rows(&copies[i].src, extent),
			.width = extent->width,
			.height = extent->height,
			.depth = extent->depth,
		};

		error = transfer_submit(call, transfer, 0, stream, true);
	}
	return error;
}

STREAM_API(cuMemcpy3DBatchAsync, _ptsz,
	   (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed, unsigned long long flags,
	    CUstream stream),
	   copy_3d_batch(call, copies, count, stream));
STREAM_API(cuMemcpy3DBatchAsync_v2, _ptsz,
	   (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, unsigned long long flags,
	    CUstream stream),
	   copy_3d_batch(call, copies, count, stream));
STREAM_API(cuMemcpy3DWithAttributesAsync, _ptsz,
	   (CUDA_MEMCPY3D_BATCH_OP *shape, unsigned long long flags, CUstream stream),
	   copy_3d_batch(call, shape, 1, stream));
#endif
