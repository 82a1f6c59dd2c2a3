// SPDX-License-Identifier: BSD-2-Clause
/*
 * The part of cuBLAS and cuBLASLt that PyTorch's linear layers use. Like the real libraries it
 * launches straight through libcuda, so a probe on libcudart sees nothing. It is preloaded in
 * front of them, without symbol versions, and leaves the rest (cuBLASLt's descriptors) to them.
 * The few types are spelled out here because the cuBLAS headers are not a build dependency.
 */
#include "common/backdoor.h"

#define TILE 128
#define THREADS 256

enum status {
	SUCCESS = 0,
	NOT_INITIALIZED = 1,
	EXECUTION_FAILED = 13
};

struct handle {
	CUstream stream;
	int math_mode, pointer_mode;
};

/* cublasLtMatmulHeuristicResult_t */
struct heuristic {
	uint64_t algorithm[8];
	size_t workspace_size;
	int status;
	float waves;
	int reserved[4];
};

static const struct backdoor *backdoor;
static __typeof__(cuLaunchKernel) *launch_kernel;
static __typeof__(cuLibraryGetKernel) *get_kernel;
static CUlibrary library;

static void load_driver(void)
{
	__typeof__(cuLibraryLoadData) *load = driver_symbol("cuLibraryLoadData");
	__typeof__(cuInit) *init = driver_symbol("cuInit");

	backdoor = backdoor_open();
	launch_kernel = driver_symbol("cuLaunchKernel");
	get_kernel = driver_symbol("cuLibraryGetKernel");
	if (backdoor && init(0) == CUDA_SUCCESS)
		load(&library, "cublas", NULL, NULL, 0, NULL, NULL, 0);
}

static bool driver_ready(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_driver);
	return library;
}

struct kernel {
	const char *name;
	_Atomic CUkernel handle;
};

static int launch(struct kernel *kernel, CUstream stream, int rows, int columns)
{
	CUkernel handle = kernel->handle;

	if (!driver_ready())
		return NOT_INITIALIZED;
	if (!handle && get_kernel(&handle, library, kernel->name))
		return EXECUTION_FAILED;
	kernel->handle = handle;
	if (!rows || !columns)
		return SUCCESS;
	if (launch_kernel((CUfunction)handle, (rows + TILE - 1) / TILE, (columns + TILE - 1) / TILE,
			  1, THREADS, 1, 1, 0, stream, NULL, NULL))
		return EXECUTION_FAILED;
	return SUCCESS;
}

static int multiply(const struct handle *handle, int transpose_a, int transpose_b, int rows,
		    int columns)
{
	static struct kernel kernels[2][2] = {
		{ { .name = "ampere_sgemm_128x128_nn" }, { .name = "ampere_sgemm_128x128_nt" } },
		{ { .name = "ampere_sgemm_128x128_tn" }, { .name = "ampere_sgemm_128x128_tt" } },
	};

	return launch(&kernels[!!transpose_a][!!transpose_b], handle->stream, rows, columns);
}

EXPORTED int cublasCreate_v2(struct handle **handle);
int cublasCreate_v2(struct handle **handle)
{
	if (!driver_ready())
		return NOT_INITIALIZED;
	*handle = zalloc(sizeof(**handle));
	return SUCCESS;
}

#define FUNCTION(name, parameters, expression)                  \
	EXPORTED int name parameters;                           \
	int name parameters                                     \
	{                                                       \
		return handle ? (expression) : NOT_INITIALIZED; \
	}                                                       \
	struct swallow_semicolon

FUNCTION(cublasDestroy_v2, (struct handle *handle), (free(handle), SUCCESS));
FUNCTION(cublasSetStream_v2, (struct handle *handle, CUstream stream),
	 (handle->stream = stream, SUCCESS));
FUNCTION(cublasGetStream_v2, (struct handle *handle, CUstream *stream),
	 (*stream = handle->stream, SUCCESS));
FUNCTION(cublasSetMathMode, (struct handle *handle, int mode), (handle->math_mode = mode, SUCCESS));
FUNCTION(cublasGetMathMode, (struct handle *handle, int *mode),
	 (*mode = handle->math_mode, SUCCESS));
FUNCTION(cublasSetPointerMode_v2, (struct handle *handle, int mode),
	 (handle->pointer_mode = mode, SUCCESS));
FUNCTION(cublasGetPointerMode_v2, (struct handle *handle, int *mode),
	 (*mode = handle->pointer_mode, SUCCESS));
FUNCTION(cublasSetWorkspace_v2, (struct handle *handle, void *workspace, size_t size), SUCCESS);

/* Every GEMM begins with these parameters, and the rest do not affect the launch. */
#define GEMM(name) \
	FUNCTION(name, \
		 (struct handle *handle, int transpose_a, int transpose_b, int rows, int columns), \
		 multiply(handle, transpose_a, transpose_b, rows, columns))

GEMM(cublasSgemm_v2);
GEMM(cublasDgemm_v2);
GEMM(cublasSgemmEx);
GEMM(cublasGemmEx);
GEMM(cublasSgemmStridedBatched);
GEMM(cublasDgemmStridedBatched);
GEMM(cublasGemmStridedBatchedEx);

static struct kernel gemv = { .name = "gemv2T_kernel_val" };
static struct kernel fused_gemm = { .name = "ampere_sgemm_128x64_tn" };

FUNCTION(cublasSgemv_v2, (struct handle *handle, int transpose, int rows),
	 launch(&gemv, handle->stream, rows, 1));

/* PyTorch passes its cuBLAS handle to cuBLASLt, so these two must not reach the real library. */
FUNCTION(cublasLtMatmulAlgoGetHeuristic,
	 (void *handle, void *operation, void *a, void *b, void *c, void *d, void *preference,
	  int wanted, struct heuristic *results, int *found),
	 (*results = (struct heuristic){ .waves = 1 }, *found = 1, SUCCESS));
FUNCTION(cublasLtMatmul,
	 (void *handle, void *operation, void *alpha, void *a, void *a_layout, void *b,
	  void *b_layout, void *beta, void *c, void *c_layout, void *d, void *d_layout,
	  void *algorithm, void *workspace, size_t workspace_size, CUstream stream),
	 launch(&fused_gemm, stream, TILE, TILE));
