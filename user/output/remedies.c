// SPDX-License-Identifier: BSD-2-Clause
/* What each finding asks for: its title and its remedy. */
#include "output/phrases.h"

#include "advice/delay_remedies.h"
#include "output/rank_phrases.h"

struct advice_words {
	const char *title, *remedy;
};

static const struct advice_words by_kind[FINDING_KIND_COUNT] = {
	[FINDING_SCALAR_READBACK] = {
		"Stop reading a scalar back from the GPU",
		"Keep the value on the GPU and read it every so many steps, or after the loop (PyTorch: total += loss.detach(); torch.where for an if).",
	},
	[FINDING_PAGEABLE_COPY] = {
		"Stop copying from pageable memory",
		"Copy asynchronously with pinned memory (PyTorch: pin_memory=True and non_blocking=True), on a stream of its own to overlap with kernels.",
	},
	[FINDING_BLOCKING_COPY] = {
		"Stop waiting for a copy",
		"Copy asynchronously (PyTorch: non_blocking=True), and wait on an event only where the data is needed.",
	},
	[FINDING_DEVICE_SYNC] = {
		"Remove the device-wide sync",
		"Remove it, or wait only for the stream or event whose result is needed. For timing, record events.",
	},
	[FINDING_SYNC] = {
		"Remove the sync",
		"Remove it, or queue the next step before waiting for this one. To order streams, use cudaStreamWaitEvent.",
	},
	[FINDING_ALLOCATION] = {
		"Stop allocating or freeing memory",
		"Allocate once and reuse it, or use cudaMallocAsync (PyTorch: drop empty_cache(); if memory is short, try expandable_segments).",
	},
	[FINDING_LEGACY_STREAM] = {
		"Move this call off the legacy stream, which makes the others take turns",
		"If the work is independent, give this call a stream of its own, or create the others with cudaStreamNonBlocking.",
	},
	[FINDING_POLLING] = {
		"Stop polling for the GPU",
		"Queue the next work before polling. To free the core, wait on an event made with cudaEventBlockingSync.",
	},
	[FINDING_FULL_QUEUE] = {
		"Keep the launch queue from filling",
		"Launch fewer, larger kernels or a CUDA graph, or move the host's other work to a thread of its own.",
	},
	[FINDING_TINY_KERNELS] = {
		"Launch fewer tiny kernels",
		"Capture them in a CUDA graph, fuse them (PyTorch: torch.compile with mode=\"reduce-overhead\"), or use larger batches.",
	},
	[FINDING_LAUNCH_BLOCKING] = {
		"Stop launches from waiting for their own kernels",
		"Unset CUDA_LAUNCH_BLOCKING. If it is not set, look for a debugger or a sanitizer.",
	},
	[FINDING_EXPOSED_COPY] = {
		"Overlap the copies with kernels",
		"Queue each copy one step ahead, on a stream that runs no kernels, and join the two with an event (PyTorch: torch.cuda.Stream and wait_stream).",
	},
	[FINDING_DATA_LOADER] = {
		"Speed up the data loader",
		"Give the loader more parallel workers and let it prefetch, or do its work once before the run.",
	},
	[FINDING_HOST_CODE] = {
		"Speed up this host code, or move it out of the loop",
		"Make it cheaper, do it once before the loop, or do it ahead of time in another process (PyTorch: in a DataLoader's workers).",
	},
	[FINDING_GC] = {
		"Shorten Python's garbage collections",
		"Unless the program does so already, call gc.freeze() once after set-up, so that the long ones skip the objects that exist by then. For what remains, raise gc.set_threshold().",
	},
	[FINDING_GIL] = {
		"Move the thread that holds the GIL to a process of its own",
		"Run that work with multiprocessing in place of threading, or do it less often.",
	},
	[FINDING_IO] = {
		"Take this I/O out of the loop",
		"Read ahead or write behind in another thread or process, or do it less often. If it is a file, faster storage helps too.",
	},
	[FINDING_CPU_QUOTA] = {
		"Raise the job's CPU quota",
		"Raise the CPU limit (Kubernetes: limits.cpu; Docker: --cpus; cgroup: cpu.max), or run fewer threads and workers under it (OMP_NUM_THREADS).",
	},
	[FINDING_RECOMPILE] = {
		"Stop compiling again inside the loop",
		"Keep shapes and Python arguments constant, pad to a few sizes, or mark those that vary (PyTorch: TORCH_LOGS=recompiles says which).",
	},
};

/* One with no title has its kind's. */
static const struct advice_words by_remedy[REMEDY_COUNT] = {
	[REMEDY_MAKE_ON_GPU] = {
		"Stop copying small values to the GPU",
		"Make such small values on the GPU, or copy them once before the loop; else copy them from pinned memory (PyTorch: pin_memory()), without waiting.",
	},
	[REMEDY_PIN_DOWNLOAD] = {
		"Stop copying into pageable memory",
		"Copy asynchronously into pinned memory, and queue the next step before using this one's result (PyTorch: non_blocking=True, then wait on an event).",
	},
	[REMEDY_PIN_ONLY] = {
		"Pin the host memory of the copy",
		"The copy is meant to be asynchronous, but pageable memory makes it block. Use cudaHostAlloc (PyTorch: pin_memory=True, or pin_memory()).",
	},
	[REMEDY_WAIT_LATER] = {
		NULL,
		"Queue the next step first, and wait on an event only where the data is needed.",
	},
	[REMEDY_USE_WORKERS] = {
		"Give the DataLoader workers (now 0)",
		"Set num_workers to several, so that other processes prepare batches while the GPU works, and persistent_workers=True, or they start anew in each epoch.",
	},
	[REMEDY_ADD_WORKERS] = {
		"Add more DataLoader workers",
		"Raise num_workers until the waits stop, if there are free cores. If there are none, make each sample cheaper, or prepare the data before the run.",
	},
	[REMEDY_CHEAPER_SAMPLES] = {
		"Make the DataLoader's samples cheaper, or give its workers more cores",
		"Make each sample cheaper, prepare the data before the run, or give the job more cores. Without those, raising num_workers helps only if the workers mostly wait for I/O.",
	},
	[REMEDY_PREFETCH] = {
		"Let the DataLoader prefetch more batches",
		"Its workers keep up except now and then, so raise prefetch_factor. If the waits come at each epoch's start, make the epochs longer.",
	},
	[REMEDY_WORKERS_FOR_FASTER_LOOP] = {
		"Add DataLoader workers, to keep up with the faster loop",
		"Raise num_workers, if there are free cores. If there are none, make each sample cheaper, or prepare the data before the run.",
	},
	[REMEDY_RECEIVE_LESS] = {
		"Take the receiving of batches out of the loop",
		"The time goes to taking over each finished tensor from a worker, so more workers would not help. Set pin_memory=True, which receives in a thread of its own, or put fewer tensors in a batch. If samples cost next to nothing, set num_workers=0.",
	},
	[REMEDY_PERSISTENT_WORKERS] = {
		"Keep the DataLoader's workers between epochs",
		"Set persistent_workers=True, and make the DataLoader once, before the epochs.",
	},
	[REMEDY_LONGER_EPOCHS] = {
		"Make the DataLoader's epochs longer",
		"One worker makes that batch, so more workers would not help. Go over the data several times in each epoch, as with ConcatDataset([dataset] * 10), and run fewer epochs.",
	},
	[REMEDY_RUN_IN_BACKGROUND] = {
		"Shorten this pause, or move it to the background",
		"Make it cheaper, do it less often, or run it in the background in another process.",
	},
	[REMEDY_SPEED_UP_NATIVE] = {
		NULL,
		"Make it cheaper, do it once before the loop, or do it ahead of time in another thread.",
	},
	[REMEDY_TOKENIZE_AHEAD] = {
		"Tokenize while the GPU works",
		"Tokenize the next input in another process, or all inputs before the run. Batches are cheaper than single texts.",
	},
	[REMEDY_STOP_COLLECTING] = {
		"Stop calling gc.collect() in the loop",
		"Remove the call, or make it far less often. If it must stay, it has less to scan once set-up has ended with gc.freeze().",
	},
	[REMEDY_COLLECT_LESS_OFTEN] = {
		"Let Python collect garbage less often",
		"The collections are short, and come of making many new objects. Raise the first number of gc.set_threshold(), or make fewer objects in the loop.",
	},
	[REMEDY_WRITE_IN_BACKGROUND] = {
		"Move this I/O to the background",
		"Read ahead or write behind in another thread, or do it less often.",
	},
	[REMEDY_MOVE_CODE_AND_IO] = {
		"Take this I/O, and the code around it, out of the loop",
		"Do it less often, or read ahead or write behind in another process. A thread hides only the part that does not hold the GIL.",
	},
	[REMEDY_SAVE_IN_BACKGROUND] = {
		"Save in the background",
		"Copy the state, and write the copy in the background from another thread or process (for a PyTorch checkpoint: torch.distributed.checkpoint.async_save). Or save less often.",
	},
	[REMEDY_REQUEST_AHEAD] = {
		"Take this wait for the network out of the loop",
		"Send the request ahead of time from another thread, ask for several steps' worth at once, or keep the answers.",
	},
	[REMEDY_SKIP_PAUSE] = {
		"Take this pause out of the loop",
		"Remove the sleep. If it waits for something, such as a checkpoint being written, let that go on in the background.",
	},
	[REMEDY_SKIP_SLEEP] = {
		"Stop sleeping in the loop",
		"Remove the sleep, or wait for the very event that it allows time for.",
	},
	[REMEDY_RAISE_RATE] = {
		"Raise the rate that this line holds the loop to",
		"Shorten the period, if the program sets it. If it comes from outside, as a camera's does, no change to this program makes the loop faster.",
	},
	[REMEDY_SPEED_UP_POLLED] = {
		"Speed up what this line polls for",
		"Sleeps that follow each other mostly wait for something, such as a queue or a file. Make that faster, or start it sooner. Shorter sleeps gain only what the last one oversleeps.",
	},
	[REMEDY_WAIT_ON_EVENT] = {
		"Stop sleeping between polls of the GPU",
		"The GPU finishes in mid-sleep. Wait on an event instead, made with cudaEventBlockingSync to keep the core free (PyTorch: torch.cuda.Event(blocking=True)), or queue the next work before polling.",
	},
	[REMEDY_AWAIT_LATER] = {
		"Stop awaiting between steps",
		"This line only starts the event loop, which has nothing to run: every task is in an await, and the trace cannot tell which. Start the next step's awaitable early with asyncio.create_task, and await it after this step's launches.",
	},
	[REMEDY_KEEP_IN_MEMORY] = {
		"Stop waiting for pages of memory",
		"Read mapped files ahead in another thread, keep them on faster storage, or give the job more memory so that it does not swap.",
	},
	[REMEDY_SPEED_UP_PEER] = {
		"Speed up the thread or process that this line waits for",
		"Make its work faster or share it among several. If it holds a lock that this line needs, let it hold that for less time.",
	},
	[REMEDY_FIND_WAKER] = {
		"Shorten this wait",
		"If it waits until a timeout, it is a sleep: remove it. If another thread or process ends it, make that one's work faster.",
	},
	[REMEDY_SPEED_UP_PRODUCER] = {
		"Fill this queue faster",
		"Make the producer's work cheaper, or run several producers; as processes, if they compute in Python. A longer queue helps only if it is full at times.",
	},
	[REMEDY_SPEED_UP_CONSUMER] = {
		"Empty this queue faster",
		"The queue is full. Make its consumer's work cheaper, run several consumers, or put less into it. A longer queue helps only if it runs empty at times.",
	},
	[REMEDY_LENGTHEN_QUEUE] = {
		"Let this queue's producer work further ahead",
		"It keeps up except now and then, so make the queue longer.",
	},
	[REMEDY_SUPPLIER_FOR_FASTER_LOOP] = {
		"Speed up this background work, to keep up with the faster loop",
		"Make its work cheaper, or share it among several; as processes, if they compute in Python. A longer queue would not help.",
	},
	[REMEDY_SUBMIT_AHEAD] = {
		"Give the pool its work ahead of time",
		"Submit the next step's work before waiting for this step's result. If the program does so already, give the pool more workers, and work for several steps at once.",
	},
	[REMEDY_WIDEN_POOL] = {
		"Give the pool more workers",
		"It works ahead already, but is slower than the loop. Give it more workers, and work for several steps at once; as processes, if they compute in Python. Or make that work cheaper.",
	},
	[REMEDY_LEAVE_CHILD_RUNNING] = {
		"Let the child process run in the background",
		"Start it without waiting (Python: subprocess.Popen) and collect its result later, or run it less often.",
	},
	[REMEDY_JOIN_LATER] = {
		"Let this work finish in the background",
		"Go on without waiting for it here, and join only where its result is needed. If this line only waits for the last such work before it starts the next, let several run at once, or make that work faster.",
	},
	[REMEDY_HOLD_LOCK_LESS] = {
		"Make the other thread hold this lock for less time",
		"Move its slow work out from under the lock: copy what it needs, release the lock, and work on the copy.",
	},
	[REMEDY_FREE_CORES] = {
		"Give the launching thread a free CPU",
		"Give the job more cores (check taskset, cpusets and Slurm's --cpus-per-task), or run fewer threads, workers and other jobs on them.",
	},
};

char *phrase_title(const struct finding *finding)
{
	uint64_t steps = finding->of->steady.steps;
	const char *when =
		finding->tally.count * 10 >= steps * 9 ? " in every step" : " in the loop";

	if (finding->lateness)
		return phrase_late_title(finding);
	if (finding->framework.title)
		return alloc_string(finding->framework.title);
	if (finding->covers_slow_steps)
		when = ", so that queued work covers the slow steps";
	if (finding->remedy == REMEDY_ADD_WORKERS && advice_loader_workers(finding))
		return alloc_printf("%s (now %u)", by_remedy[finding->remedy].title,
				    advice_loader_workers(finding));
	return alloc_printf("%s%s",
			    by_remedy[finding->remedy].title ?: by_kind[finding->kind].title,
			    steps && finding->kind <= FINDING_ALLOCATION ? when : "");
}

const char *phrase_remedy(const struct finding *finding)
{
	if (finding->lateness)
		return phrase_late_remedy(finding);
	if (finding->framework.remedy)
		return finding->framework.remedy;
	return by_remedy[finding->remedy].remedy ?: by_kind[finding->kind].remedy;
}
