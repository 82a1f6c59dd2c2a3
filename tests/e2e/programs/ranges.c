// SPDX-License-Identifier: BSD-2-Clause
/* Uses NVTX in the way that its argument names. */
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static CUcontext context;

static void check(int failed, const char *what)
{
	if (failed) {
		fprintf(stderr, "%s failed: %d\n", what, failed);
		exit(1);
	}
}

#define CHECK(call) check(call, #call)

static void use_gpu(void)
{
	CHECK(cuInit(0));
	CHECK(cuDevicePrimaryCtxRetain(&context, 0));
	CHECK(cuCtxSetCurrent(context));
}

static void launch(const char *name)
{
	unsigned long long ns = 200000;
	void *parameters[] = { &ns };
	CUfunction kernel;
	CUmodule module;
	char image[256];

	snprintf(image, sizeof(image),
		 ".version 7.0\n.target sm_52\n.address_size 64\n"
		 ".visible .entry %s(.param .u64 ns) { ret; }\n",
		 name);
	CHECK(cuModuleLoadData(&module, image));
	CHECK(cuModuleGetFunction(&kernel, module, name));
	CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL));
	CHECK(cuCtxSynchronize());
}

static void pause_at(const char *word)
{
	puts(word);
	fflush(stdout);
	getchar();
}

static nvtxEventAttributes_t *event(int type, const void *message)
{
	static nvtxEventAttributes_t attributes;

	attributes = (nvtxEventAttributes_t){ .version = NVTX_VERSION,
					      .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
					      .messageType = type,
					      .message.ascii = message };
	return &attributes;
}

static void forms(void)
{
	nvtxDomainHandle_t domain = nvtxDomainCreateW(L"lib");
	nvtxStringHandle_t registered = nvtxDomainRegisterStringA(domain, "registered");
	nvtxRangeId_t first, second;

	nvtxRangePushA("over before cuInit");
	nvtxRangePop();
	first = nvtxRangeStartA("started early");
	CHECK(nvtxRangePushA("early"));
	use_gpu();
	launch("in_early");
	nvtxRangeEnd(first);
	CHECK(nvtxRangePushW(L"wide \u00e9\u4e2d\U0001f600") != 1);
	nvtxRangePushEx(event(NVTX_MESSAGE_TYPE_ASCII, "ex"));
	launch("in_ex");
	CHECK(nvtxRangePop() != 2);
	nvtxRangePop();
	CHECK(nvtxDomainRangePushEx(domain, event(NVTX_MESSAGE_TYPE_REGISTERED, registered)));
	launch("in_both_domains");
	nvtxRangePop();
	launch("in_other_domain");
	CHECK(nvtxRangePop() >= 0);
	nvtxDomainRangePop(domain);
	launch("in_none");

	first = nvtxRangeStartW(L"first");
	second = nvtxDomainRangeStartEx(domain, event(NVTX_MESSAGE_TYPE_UNICODE, L"second"));
	launch("in_both_started");
	nvtxRangeEnd(first);
	nvtxRangeEnd(first);
	nvtxRangeEnd(12345);
	launch("in_second");
	nvtxDomainRangeEnd(domain, second);

	nvtxRangePushA(NULL);
	nvtxRangePushEx(event(NVTX_MESSAGE_TYPE_REGISTERED, &domain));
	nvtxRangePushA("never popped\033[2J");
	launch("in_odd_ones");
}

static void *work_then_end(void *id)
{
	CHECK(cuCtxSetCurrent(context));
	launch("in_worker_alone");
	nvtxRangePushA("worker");
	launch("in_worker");
	nvtxRangeEnd(*(nvtxRangeId_t *)id);
	return NULL;
}

static void threads(void)
{
	nvtxRangeId_t id;
	pthread_t worker;

	use_gpu();
	nvtxRangePushA("main");
	id = nvtxRangeStartA("handed over");
	launch("in_handed_over");
	CHECK(pthread_create(&worker, NULL, work_then_end, &id));
	pthread_join(worker, NULL);
	launch("in_main");
	nvtxRangePop();
}

static void forked(void)
{
	nvtxRangePushA("inherited");
	if (fork()) {
		wait(NULL);
		return;
	}
	use_gpu();
	launch("in_inherited");
	nvtxRangePop();
	launch("in_none");
}

static void too_deep(void)
{
	use_gpu();
	for (int level = 0; level < 200; level++)
		CHECK(nvtxRangePushA(level < 199 ? "outer" : "innermost") != level);
	launch("in_innermost");
	for (int level = 0; level < 199; level++)
		nvtxRangePop();
	launch("in_given_up");
	nvtxRangePop();
	launch("in_none");
}

/* The test stops the tracer between the two pauses. */
static void flood(void)
{
	use_gpu();
	nvtxRangePushA("kept");
	nvtxRangePushA("pop lost");
	launch("before_flood");
	pause_at("ready");
	for (int i = 0; i < 100000; i++) {
		nvtxRangePushA("flood");
		nvtxRangePop();
	}
	nvtxRangePop();
	nvtxRangePushA("push lost");
	launch("during_flood");
	pause_at("flooded");
	for (int i = 0; i < 50; i++) {
		usleep(10000);
		launch("after_flood");
	}
	nvtxRangePop();
	nvtxRangePop();
	launch("in_none");
}

static void name_request(char *name, size_t size, int number)
{
	char letters[12] = "";

	for (size_t i = 0; i + 1 < sizeof(letters); i++)
		letters[i] = (char)('a' + random() % 26);
	if (number % 3 == 0)
		snprintf(name, size, "request%d", number);
	else if (number % 3 == 1)
		snprintf(name, size, "query %08lx-%04lx-abcd", random(), random() % 0x10000);
	else
		snprintf(name, size, "session %s", letters);
}

/* In batches that the agent's ring holds, each when the test says so. */
static void requests(void)
{
	CUstream stream;
	char name[64];

	use_gpu();
	CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	for (int number = 0; number < 160000; number++) {
		name_request(name, sizeof(name), number);
		nvtxRangePushA(name);
		CHECK(cuStreamSynchronize(stream));
		nvtxRangePop();
		if (number % 20000 == 19999) {
			snprintf(name, sizeof(name), "served %d.", number + 1);
			pause_at(name);
		}
	}
	nvtxRangePushA("evaluate");
	launch("in_evaluate");
	nvtxRangePop();
}

static void attached_late(void)
{
	use_gpu();
	nvtxRangePushA("popped before");
	nvtxRangePop();
	nvtxRangePushA("pushed before");
	pause_at("ready");
	launch("in_pushed_before");
	nvtxRangePop();
	launch("in_none");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} uses[] = { { "forms", forms },      { "threads", threads },
		     { "forked", forked },    { "too_deep", too_deep },
		     { "flood", flood },      { "attached_late", attached_late },
		     { "requests", requests } };

	for (size_t i = 0; argc == 2 && i < sizeof(uses) / sizeof(uses[0]); i++) {
		if (!strcmp(argv[1], uses[i].name)) {
			uses[i].run();
			return 0;
		}
	}
	return 2;
}
