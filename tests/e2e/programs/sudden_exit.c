// SPDX-License-Identifier: BSD-2-Clause
/* Runs kernels, and at once ends in the way that its argument names, with no exit handler. */
#include <cuda.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KERNELS 5
#define STATUS 7
#define SHELL "/bin/sh"
/* Each shows that the arguments and the environment came through. */
#define SCRIPT "exit $(($1 + $REST))"
#define ARGUMENTS "sh", "-c", SCRIPT, "sh", "3"

static CUfunction kernel;

static void check(int failed)
{
	if (failed)
		abort();
}

static void use_gpu(void)
{
	CUcontext context;
	CUmodule module;

	check(cuInit(0));
	check(cuDevicePrimaryCtxRetain(&context, 0));
	check(cuCtxSetCurrent(context));
	check(cuModuleLoadData(&module, ".version 7.0\n.target sm_52\n.address_size 64\n"
					".visible .entry spin(.param .u64 ns) { ret; }\n"));
	check(cuModuleGetFunction(&kernel, module, "spin"));
}

static void launch(unsigned long long ns)
{
	check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &ns }, NULL));
}

static void run_kernels(void)
{
	for (int i = 0; i < KERNELS; i++)
		launch(1000);
	check(cuCtxSynchronize());
}

static void exit_from_handler(int number)
{
	_exit(STATUS);
}

/* Neither may cost the kernel that is in flight its times. */
static void exec_without_ending(void)
{
	int status;
	pid_t child;

	launch(300000000);
	child = vfork();
	if (!child) {
		execl(SHELL, ARGUMENTS, NULL);
		_exit(1);
	}
	check(waitpid(child, &status, 0) != child || WEXITSTATUS(status) != STATUS);
	check(execl("/no/such/program", "it", NULL) != -1 || errno != ENOENT);
	check(cuCtxSynchronize());
	check(execl("/", "it", NULL) != -1 || errno != EACCES);
}

static void exec_by(const char *way)
{
	char *const arguments[] = { ARGUMENTS, NULL }, *const environment[] = { "REST=4", NULL };

	if (!strcmp(way, "execv"))
		execv(SHELL, arguments);
	if (!strcmp(way, "execvp"))
		execvp("sh", arguments);
	if (!strcmp(way, "execl"))
		execl(SHELL, ARGUMENTS, NULL);
	if (!strcmp(way, "execlp"))
		execlp("sh", ARGUMENTS, NULL);
	unsetenv("REST");
	if (!strcmp(way, "execve"))
		execve(SHELL, arguments, environment);
	if (!strcmp(way, "execvpe"))
		execvpe("sh", arguments, environment);
	if (!strcmp(way, "execle"))
		execle(SHELL, ARGUMENTS, NULL, environment);
	if (!strcmp(way, "fexecve"))
		fexecve(open(SHELL, O_RDONLY), arguments, environment);
#if __GLIBC_PREREQ(2, 34)
	if (!strcmp(way, "execveat"))
		execveat(AT_FDCWD, SHELL, arguments, environment, 0);
#endif
}

int main(int argc, char **argv)
{
	const char *way = argv[argc - 1];

	setenv("REST", "4", 1);
	signal(SIGTERM, exit_from_handler);
	use_gpu();
	if (!strcmp(way, "survived"))
		exec_without_ending();
	if (!strcmp(way, "when_told")) {
		printf("%d ready\n", getpid());
		fflush(stdout);
		getchar();
	}
	run_kernels();
	if (!strcmp(way, "_Exit")) {
		/* Taking its address puts it in the GOT's read-only part. */
		void (*volatile leave)(int status) = _Exit;

		leave(STATUS);
	}
	if (!strcmp(way, "quick_exit"))
		quick_exit(STATUS);
	if (!strcmp(way, "in_handler"))
		raise(SIGTERM);
	exec_by(way);
	_exit(strstr(way, "exec") ? 1 : STATUS);
}
