// SPDX-License-Identifier: BSD-2-Clause
/*
 * A training loop in miniature, with the commonest mistake: it reads the loss back in every step.
 * The sync takes the blame for kernels launched before it, and then the GPU idles while the host
 * prepares the next batch. Needs only the driver: its kernels are PTX, compiled when they load.
 */
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STEPS 100
#define NS_PER_US 1000ULL

/* A kernel that runs for as many nanoseconds as its parameter says. */
#define SPIN_KERNEL(name)                              \
	".visible .entry " name "(.param .u64 ns) {\n" \
	"  .reg .u64 %end, %now;\n"                    \
	"  .reg .pred %early;\n"                       \
	"  ld.param.u64 %end, [ns];\n"                 \
	"  mov.u64 %now, %globaltimer;\n"              \
	"  add.u64 %end, %end, %now;\n"                \
	"again:\n"                                     \
	"  mov.u64 %now, %globaltimer;\n"              \
	"  setp.lt.u64 %early, %now, %end;\n"          \
	"  @%early bra again;\n"                       \
	"  ret;\n"                                     \
	"}\n"

/* clang-format off */
static const char ptx[] = ".version 7.0\n.target sm_52\n.address_size 64\n"
	SPIN_KERNEL("spin_forward")
	SPIN_KERNEL("spin_backward")
	SPIN_KERNEL("spin_update");
/* clang-format on */

#define CHECK(call)                                                            \
	do {                                                                   \
		CUresult result = (call);                                      \
		if (result != CUDA_SUCCESS) {                                  \
			fprintf(stderr, "%s: CUDA error %d\n", #call, result); \
			exit(1);                                               \
		}                                                              \
	} while (0)

static void launch(CUmodule module, const char *name, uint64_t ns)
{
	void *parameters[] = { &ns };
	CUfunction kernel;

	CHECK(cuModuleGetFunction(&kernel, module, name));
	CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL));
}

static void prepare_batch(void)
{
	usleep(3000);
}

int main(void)
{
	CUdeviceptr device_loss;
	CUcontext context;
	CUdevice device;
	CUmodule module;
	void *loss;

	CHECK(cuInit(0));
	CHECK(cuDeviceGet(&device, 0));
	CHECK(cuDevicePrimaryCtxRetain(&context, device));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuModuleLoadData(&module, ptx));
	CHECK(cuMemAlloc(&device_loss, sizeof(float)));
	CHECK(cuMemAllocHost(&loss, sizeof(float)));

	for (int step = 0; step < STEPS; step++) {
		prepare_batch();
		launch(module, "spin_forward", 2500 * NS_PER_US);
		launch(module, "spin_backward", 5000 * NS_PER_US);
		launch(module, "spin_update", 500 * NS_PER_US);
		/* The mistake: loss.item(). */
		CHECK(cuMemcpyDtoHAsync(loss, device_loss, sizeof(float), NULL));
		CHECK(cuStreamSynchronize(NULL));
	}
	return 0;
}
