// SPDX-License-Identifier: BSD-2-Clause
// Each launch and sync is marked with its kernel's name and the function that makes the call.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

static CUcontext context;
static unsigned long long ns = 50000000;
static void *parameters[] = { &ns };

#define CHECK(call)            \
	do {                   \
		if (call)      \
			abort(); \
	} while (0)
#define LAUNCH(name) CHECK(cuLaunchKernel(kernel(name), 1, 1, 1, 1, 1, 1, 0, 0, parameters, 0))

__attribute__((noinline)) static CUfunction kernel(const std::string &name)
{
	std::string image = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry " +
			    name + "(.param .u64 ns) { ret; }\n";
	CUfunction function;
	CUmodule module;

	CHECK(cuModuleLoadData(&module, image.c_str()));
	CHECK(cuModuleGetFunction(&function, module, name.c_str()));
	return function;
}

namespace solver
{
struct Grid {
	__attribute__((always_inline)) void relax()
	{
		LAUNCH("spin_inlined"); // launch spin_inlined solver::Grid::relax
	}

	__attribute__((noinline)) void step()
	{
		relax(); // inlined here
		CHECK(cuCtxSynchronize()); // sync spin_inlined solver::Grid::step
		puts("stepped");
	}
};
}

__attribute__((noinline)) CUresult finish()
{
	return cuStreamSynchronize(0); // sync spin_tail_call finish
}

// Its frame has no fixed size or alignment, so unwinding past it needs the frame pointer.
__attribute__((noinline)) void scratch(int size)
{
	alignas(128) volatile char aligned[128] = {};
	volatile char *grown = (char *)__builtin_alloca(size);

	grown[0] = aligned[size % 128];
	LAUNCH("spin_realigned"); // launch spin_realigned scratch
	CHECK(cuCtxSynchronize()); // sync spin_realigned scratch
	grown[1] = 0;
}

// Neither the copy of the stack nor the untouched pages in it may lose the site.
__attribute__((noinline)) void large_frame()
{
	volatile char large[1 << 20];

	large[0] = 0;
	LAUNCH("spin_large_frame"); // launch spin_large_frame large_frame
	CHECK(cuCtxSynchronize()); // sync spin_large_frame large_frame
	large[1] = large[0];
}

__attribute__((noinline)) void worker()
{
	CHECK(cuCtxSetCurrent(context));
	LAUNCH("spin_thread"); // launch spin_thread worker
	CHECK(cuCtxSynchronize()); // sync spin_thread worker
	puts("worked");
}

int main(int argc, char **)
{
	CHECK(cuInit(0));
	CHECK(cuDevicePrimaryCtxRetain(&context, 0));
	CHECK(cuCtxSetCurrent(context));
	solver::Grid().step(); // called here
	LAUNCH("spin_tail_call"); // launch spin_tail_call main
	CHECK(finish());
	scratch(100 * argc); // scratch called here
	large_frame();
	std::thread(worker).join();
}
