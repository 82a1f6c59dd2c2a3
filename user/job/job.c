// SPDX-License-Identifier: BSD-2-Clause
#include "job/job.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent_channel.h"
#include "base/log.h"

#define NVTX_VARIABLE "NVTX_INJECTION64_PATH"

#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128

/* Only its existence matters, and the kernel removes it however we end. */
static void open_beacon(struct job *job)
{
	struct sockaddr_un address = { AF_UNIX };
	char *name = address.sun_path + 1;
	uint64_t nonce = getpid();
	int length;

	if (getrandom(&nonce, sizeof(nonce), GRND_NONBLOCK) < 0)
		log_debug("naming the beacon by our pid");
	length = snprintf(name, sizeof(address.sun_path) - 1, "gputrace-%016lx", nonce);
	job->beacon_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (job->beacon_fd < 0 || bind(job->beacon_fd, (struct sockaddr *)&address,
				       offsetof(struct sockaddr_un, sun_path) + 1 + length))
		log_warning(
			"cannot have the job wait for its probes: %s; its first calls may be missing",
			strerror(errno));
	else
		identity_set_variable(&job->identity, AGENT_BEACON_VARIABLE, name);
}

static bool names_another_tool(const struct job *job, const char *variable)
{
	const char *other = identity_variable(&job->identity, variable);

	return other && *other && !strstr(other, "libgputrace-agent");
}

static void offer_agent(struct job *job, const char *agent_path)
{
	if (names_another_tool(job, INJECTION_VARIABLE)) {
		log_warning(
			INJECTION_VARIABLE
			" already names another tool, so there will be no device times; unset it to get them");
		return;
	}
	identity_set_variable(&job->identity, INJECTION_VARIABLE, agent_path);
	open_beacon(job);
	if (names_another_tool(job, NVTX_VARIABLE))
		log_warning(
			NVTX_VARIABLE
			" already names another tool, so there will be no NVTX ranges; unset it to get them");
	else
		identity_set_variable(&job->identity, NVTX_VARIABLE, agent_path);
}

static void run_child(struct job *job, char **argv, const sigset_t *mask, int gate_fd,
		      int failure_fd)
{
	const char *agent = identity_variable(&job->identity, INJECTION_VARIABLE);
	int error = -identity_assume(&job->identity);
	char go;

	close(job->gate_fd);
	if (read(gate_fd, &go, 1) != 1)
		_exit(EXIT_FAILURE);
	if (!error && job->beacon_fd >= 0 && access(agent, R_OK))
		log_warning(
			"the job's user cannot read %s, so there will be no device times; put gputrace-bpf and its agent where that user can",
			agent);
	if (!error) {
		sigprocmask(SIG_SETMASK, mask, NULL);
		execvp(argv[0], argv);
		error = errno;
	}
	if (write(failure_fd, &error, sizeof(error)) < 0)
		_exit(EXIT_FAILURE);
	_exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

int job_prepare(struct job *job, char **argv, const char *agent_path, const sigset_t *mask)
{
	int gate[2] = { -1, -1 }, failure[2] = { -1, -1 }, error;

	*job = (struct job){ .pid = -1, .beacon_fd = -1 };
	identity_find(&job->identity);
	if (agent_path)
		offer_agent(job, agent_path);
	if (!pipe2(gate, O_CLOEXEC) && !pipe2(failure, O_CLOEXEC))
		job->pid = fork();
	error = job->pid < 0 ? -errno : 0;
	job->gate_fd = gate[1];
	job->failure_fd = failure[0];
	if (job->pid == 0)
		run_child(job, argv, mask, gate[0], failure[1]);
	close(gate[0]);
	close(failure[1]);
	if (error)
		log_error("cannot start a process: %s; check `ulimit -u` and `ulimit -n`",
			  strerror(-error));
	return error;
}

static bool reap(struct job *job, int flags)
{
	int status;

	if (!job->exited && waitpid(job->pid, &status, flags) == job->pid) {
		job->exited = true;
		job->exit_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
		job->exit_status = job->exit_signal ? STATUS_SIGNALLED + job->exit_signal :
						      WEXITSTATUS(status);
	}
	return job->exited;
}

void job_release(struct job *job, char **argv)
{
	int error;

	if (write(job->gate_fd, "", 1) != 1 ||
	    read(job->failure_fd, &error, sizeof(error)) != sizeof(error))
		return;
	log_error("cannot run %s: %s; check its name, its permissions and your PATH", argv[0],
		  strerror(error));
	reap(job, 0);
}

void job_stop_holding(struct job *job)
{
	if (job->beacon_fd >= 0)
		close(job->beacon_fd);
	job->beacon_fd = -1;
}

bool job_has_exited(struct job *job)
{
	return reap(job, WNOHANG);
}

void job_free(struct job *job)
{
	job_stop_holding(job);
	close(job->gate_fd);
	close(job->failure_fd);
	identity_free(&job->identity);
}
