// SPDX-License-Identifier: BSD-2-Clause
/* doctor: tries what a trace needs, and gives the fix for each thing that is lacking. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent_channel.h"
#include "base/log.h"
#include "base/procfs.h"
#include "base/sudo_user.h"
#include "base/text.h"
#include "capture/agents/caveat.h"
#include "capture/agents/host_cupti.h"
#include "capture/join/tap.h"
#include "capture/probes/interpreter.h"
#include "capture/probes/kernel_features.h"
#include "cli/agent_path.h"
#include "cli/agent_prospect.h"
#include "cli/commands.h"
#include "cli/doctor_cupti.h"
#include "cli/host_driver.h"
#include "cli/self_test.h"
#include "inject/inject.h"
#include "symbols/python_binary.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define UPROBES_PATH "/sys/bus/event_source/devices/uprobe"
#define CAPTURE_PATH "gputrace-self-test.gtap"
#define SMALL_RING_BYTES (1 << 20)

struct checkup {
	uint32_t pid; /* 0 for the host alone */
	int proc_fd;  /* ours, without a pid */
	bool privileged, failed;
	bool can_do_without; /* what is being checked, so that a failure is only a note */
};

enum grade {
	GRADE_OK,
	GRADE_NOTE,
	GRADE_FAIL,
};

static void PRINTF_LIKE(5) tell(struct checkup *checkup, enum grade grade, const char *subject,
				const char *fix, const char *format, ...)
{
	static const char *const words[] = { "ok", "note", "FAIL" };
	char *finding, *printable;
	va_list args;

	va_start(args, format);
	finding = alloc_vprintf(format, args);
	va_end(args);
	printable = text_printable(finding);
	printf("%-4s  %-10s  %s\n",
	       words[grade == GRADE_FAIL && checkup->can_do_without ? GRADE_NOTE : grade], subject,
	       printable);
	if (fix)
		printf("%18sFix: %s\n", "", fix);
	fflush(stdout);
	checkup->failed |= grade == GRADE_FAIL;
	free(printable);
	free(finding);
}

static void check_privileges(struct checkup *checkup)
{
	char *status = procfs_read(AT_FDCWD, "/proc/self/status", NULL);
	uint64_t held = strtoull((status ? procfs_field(status, "CapEff") : NULL) ?: "0", NULL, 16);
	const char *missing = !(held >> CAP_SYS_ADMIN & 1)  ? "CAP_SYS_ADMIN" :
			      !(held >> CAP_SYS_PTRACE & 1) ? "CAP_SYS_PTRACE" :
							      NULL;

	checkup->privileged = !missing;
	if (!missing)
		tell(checkup, GRADE_OK, "privileges", NULL, "CAP_SYS_ADMIN and CAP_SYS_PTRACE");
	else if (geteuid() != 0)
		tell(checkup, GRADE_NOTE, "privileges", "run it with sudo, if you can",
		     "not root, so a trace goes through the agent alone and sees less");
	else if (kernel_refuses_probes())
		tell(checkup, GRADE_NOTE, "privileges",
		     "run the container with --privileged, if you can",
		     "root, but without %s, so a trace goes through the agent alone and sees less",
		     missing);
	else
		tell(checkup, GRADE_FAIL, "privileges", "run the container with --privileged",
		     "root, but without %s", missing);
	free(status);
}

static void ignore_event(void *context, const struct probe_header *event)
{
}

static void check_kernel(struct checkup *checkup)
{
	/* The agent alone needs nothing of the kernel. */
	enum grade lack = checkup->privileged ? GRADE_FAIL : GRADE_NOTE;
	struct probes *probes = NULL;
	struct utsname system;

	uname(&system);
	if (access(BTF_PATH, R_OK))
		tell(checkup, lack, "kernel",
		     "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, and mount /sys",
		     "Linux %s has no " BTF_PATH, system.release);
	else if (access(UPROBES_PATH, F_OK))
		tell(checkup, lack, "kernel", "boot a kernel built with CONFIG_UPROBE_EVENTS=y",
		     "Linux %s has no uprobes", system.release);
	else if (!checkup->privileged)
		tell(checkup, GRADE_NOTE, "kernel", NULL,
		     "Linux %s has BTF and uprobes; trying the probes takes privileges",
		     system.release);
	else if (kernel_lacks_attach_cookies())
		tell(checkup, GRADE_FAIL, "kernel",
		     "use Linux 5.15 or later; until then -p and -- COMMAND use the agent alone, and see fewer causes of idle time",
		     "Linux %s lacks BPF attach cookies, so the probes cannot run", system.release);
	else if (!(probes = probes_new(&(struct probe_options){ .ring_size = SMALL_RING_BYTES },
				       ignore_event, NULL)))
		tell(checkup, GRADE_FAIL, "kernel",
		     "use Linux 5.15 or later, without lockdown=confidentiality; -v shows the details",
		     "Linux %s refuses the probes", system.release);
	else
		tell(checkup, GRADE_OK, "kernel", NULL, "Linux %s loads the probes%s",
		     system.release,
		     kernel_has_uprobe_multi() ? "" : "; without uprobe_multi, detaching is slow");
	if (probes && !probes_may_return(probes, true))
		tell(checkup, GRADE_NOTE, "kernel", "update the kernel",
		     "return probes would kill a process under seccomp, so those get none");
	if (probes)
		probes_free(probes);
}

static void check_host_driver(struct checkup *checkup)
{
	struct host_driver driver = host_driver_try();

	if (driver.state == HOST_DRIVER_UNASKED)
		tell(checkup, GRADE_NOTE, "driver", "check a job with -p PID",
		     "not tried, since the program that loads it could not run here");
	else if (driver.state == HOST_DRIVER_MISSING)
		tell(checkup, GRADE_FAIL, "driver",
		     "install NVIDIA's driver; if only containers have it, check one with -p PID",
		     "libcuda.so.1 cannot be loaded");
	else if (driver.init_error)
		tell(checkup, GRADE_FAIL, "driver", "check that nvidia-smi sees a GPU",
		     "cuInit fails with error %d", driver.init_error);
	else
		tell(checkup, GRADE_OK, "driver", NULL, "for CUDA %d.%d", driver.version / 1000,
		     driver.version % 1000 / 10);
}

static bool check_process_driver(struct checkup *checkup)
{
	char *path = doctor_find_mapped(checkup->proc_fd, "libcuda.so");
	bool found = path;

	if (found)
		tell(checkup, GRADE_OK, "driver", NULL, "%s", path);
	else
		tell(checkup, GRADE_FAIL, "driver",
		     "run gputrace-bpf with no arguments to list the processes that use CUDA",
		     "process %u shows no libcuda", checkup->pid);
	free(path);
	return found;
}

static void check_cupti(struct checkup *checkup)
{
	char *own = doctor_find_cupti(checkup->proc_fd), *ours = own ? NULL : host_cupti_find();

	if (own || ours)
		tell(checkup, GRADE_OK, "CUPTI", NULL, "%s%s", own ?: ours,
		     ours && checkup->pid ? ", which we will hand to it" : "");
	else if (checkup->pid)
		tell(checkup, GRADE_FAIL, "CUPTI",
		     "install cuda-cupti, and trace with --cupti PATH/libcupti.so",
		     "none is in the usual places, so there will be no device times");
	else
		tell(checkup, GRADE_NOTE, "CUPTI",
		     "install cuda-cupti, unless your jobs bring their own, as PyTorch does",
		     "none is on the library path or in the toolkit");
	free(ours);
	free(own);
}

static void check_agent(struct checkup *checkup, bool has_driver)
{
	char *path = agent_path_find(NULL), *why = NULL;
	char *channel = doctor_find_mapped(checkup->proc_fd, "memfd:" AGENT_MEMFD_NAME);

	if (path && !channel && has_driver)
		why = injection_finish(injection_start(checkup->proc_fd, NULL));
	if (channel)
		tell(checkup, GRADE_OK, "agent", NULL, "already in the process");
	else if (!path)
		tell(checkup, GRADE_FAIL, "agent", "run `gputrace-bpf agent-path`, which says why",
		     "libgputrace-agent.so is missing");
	else if (why)
		tell(checkup, GRADE_FAIL, "agent",
		     "start the job with -- COMMAND, or with CUDA_INJECTION64_PATH set to the agent",
		     "cannot be injected: %s", why);
	else
		tell(checkup, GRADE_OK, "agent", NULL, "%s%s", path,
		     has_driver ? " can be loaded with --inject" : "");
	free(channel);
	free(why);
	free(path);
}

/* With no probes, a process can be traced only through its agent. */
static void check_lone_agent(struct checkup *checkup, bool has_driver)
{
	struct caveat_facts facts = { .link_error = agent_link_look(checkup->proc_fd) };
	char *why;

	if (facts.link_error == -ENOENT) {
		check_agent(checkup, has_driver);
	} else if (!facts.link_error) {
		tell(checkup, GRADE_OK, "agent", NULL, "already in the process");
	} else {
		why = caveat_why_no_link(&facts);
		tell(checkup, GRADE_FAIL, "agent", why, "in the process, but out of reach");
		free(why);
	}
}

static struct python_binary *python_on_path(void)
{
	char *list = alloc_string(getenv("PATH") ?: ""), *rest = list;
	int fd = -1;

	for (const char *folder; fd < 0 && (folder = strsep(&rest, ":"));) {
		char *path = alloc_printf("%s/python3", folder);

		fd = procfs_open_regular(AT_FDCWD, path, O_RDONLY);
		free(path);
	}
	free(list);
	return fd < 0 ? NULL : python_binary_open(fd);
}

static void check_python(struct checkup *checkup)
{
	char *unreadable = NULL;
	struct python_binary *python =
		checkup->pid ? interpreter_open_binary(checkup->proc_fd, &unreadable) :
			       python_on_path();
	const char *whose = checkup->pid ? "it runs" : "python3 on PATH is";

	if (!python && unreadable)
		tell(checkup, GRADE_FAIL, "Python", NULL, "%s", unreadable);
	else if (!python && checkup->pid)
		tell(checkup, GRADE_NOTE, "Python", NULL, "none found; its stacks will be native");
	else if (!python)
		tell(checkup, GRADE_NOTE, "Python", NULL,
		     "python3 on PATH does not show its version; check a job with -p PID");
	else if (python->version)
		tell(checkup, GRADE_OK, "Python", NULL, "%s CPython 3.%u", whose,
		     python->version->minor);
	else
		tell(checkup, checkup->pid ? GRADE_FAIL : GRADE_NOTE, "Python",
		     "use a standard build of CPython " PYTHON_VERSIONS_KNOWN,
		     "%s %s, which gives no Python lines", whose, python->unknown);
	if (python)
		python_binary_close(python);
	free(unreadable);
}

static void check_process_without_probes(struct checkup *checkup)
{
	enum agent_prospect prospect;
	bool host_failed = checkup->failed, has_driver, traceable;

	/* We would take what we cannot see of it for what it lacks. */
	if (!command_may_read(checkup->pid)) {
		tell(checkup, GRADE_FAIL, "process", sudo_or_capability(),
		     "%u is not open to this user, so tracing it needs %s", checkup->pid,
		     geteuid() ? "root" : "more rights");
		return;
	}
	prospect = agent_prospect_of(checkup->proc_fd);
	if (prospect == PROSPECT_COMING) {
		tell(checkup, GRADE_NOTE, "process", NULL,
		     "%u has CUDA_INJECTION64_PATH set, but has not started CUDA yet; -p waits for that, and needs no root",
		     checkup->pid);
		return;
	}
	checkup->failed = false;
	has_driver = check_process_driver(checkup);
	check_cupti(checkup);
	check_lone_agent(checkup, has_driver);
	traceable = !checkup->failed;
	checkup->failed |= host_failed;
	check_python(checkup);
	if (traceable)
		tell(checkup, GRADE_OK, "process", NULL, "%u can be traced without root%s",
		     checkup->pid, prospect == PROSPECT_THERE ? "" : ", with --inject");
	else
		tell(checkup, GRADE_NOTE, "process", NULL,
		     "%u cannot be traced without root until the above is fixed", checkup->pid);
}

static bool check_known_kernels(struct checkup *checkup, bool no_bpf)
{
	static const struct {
		const char *subject, *success;
	} topics[SELF_TEST_TOPICS] = {
		[SELF_TEST_JOB] = { "job", "known kernels ran on the first GPU" },
		[SELF_TEST_RECORDS] = { "records",
					"each found its call by its id, and none was lost" },
		[SELF_TEST_KERNELS] = { "kernels", "each has its launch and its known length" },
		[SELF_TEST_CLOCK] = { "clock", "device times lie between their calls" },
		[SELF_TEST_WAITS] = { "waits", "each absorbed the kernels that it waited for" },
	};
	struct self_test test = { 0 };
	int judged = SELF_TEST_TOPICS;
	bool ran;

	self_test_run(&test, no_bpf);
	ran = !test.faults[SELF_TEST_JOB];
	if (!test.has_device_times)
		judged = ran ? SELF_TEST_KERNELS : SELF_TEST_RECORDS;
	for (int i = 0; i < judged; i++)
		tell(checkup, test.faults[i] ? GRADE_FAIL : GRADE_OK, topics[i].subject,
		     i == SELF_TEST_JOB && !ran ?
			     "check that nvidia-smi sees a GPU, and run `gputrace-bpf doctor`" :
			     NULL,
		     "%s", test.faults[i] ?: topics[i].success);
	self_test_free(&test);
	return ran || test.has_device_times;
}

static int run_self_test(void)
{
	struct checkup checkup = { .can_do_without = true };
	bool no_bpf, traced;

	check_privileges(&checkup);
	if (checkup.privileged)
		check_kernel(&checkup);
	no_bpf = checkup.failed || !checkup.privileged;
	checkup = (struct checkup){ 0 };
	if (no_bpf)
		tell(&checkup, GRADE_NOTE, "probes", NULL, "not tested; the agent is tested alone");
	tap_turn_on();
	traced = check_known_kernels(&checkup, no_bpf);
	if (checkup.failed && traced && !tap_save(CAPTURE_PATH))
		printf("\nPlease report this, and attach " CAPTURE_PATH
		       ". It holds only\nthe test's own calls and CUPTI's records of them.\n");
	return checkup.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_doctor(const struct options *options)
{
	struct checkup checkup = { .pid = options->selection.pid };
	bool has_driver = false;

	if (options->self_test)
		return run_self_test();
	checkup.proc_fd = procfs_open(checkup.pid ?: (uint32_t)getpid());
	if (checkup.proc_fd < 0) {
		log_error(
			"there is no process %u; run `%sgputrace-bpf` to list those that use CUDA",
			checkup.pid, command_sudo());
		return EXIT_FAILURE;
	}
	check_privileges(&checkup);
	check_kernel(&checkup);
	if (checkup.pid && !checkup.privileged) {
		check_process_without_probes(&checkup);
	} else {
		if (checkup.pid)
			has_driver = check_process_driver(&checkup);
		else
			check_host_driver(&checkup);
		check_cupti(&checkup);
		check_agent(&checkup, has_driver);
		check_python(&checkup);
	}
	close(checkup.proc_fd);
	return checkup.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
