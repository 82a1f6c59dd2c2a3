// SPDX-License-Identifier: BSD-2-Clause
#include "capture/join/handles.h"

#include "model/cuda_call.h"

#define FLAG_NON_BLOCKING 1

#define CONTEXT_UNKNOWN 0
#define CONTEXT_STACK_MAX 64

struct known_context {
	uint64_t handle;
	uint32_t id;
};

struct known_stream {
	/* The built-in handles mean another stream in each context, and one of them in each thread.
	 */
	struct stream_key {
		uint64_t handle;
		uint32_t context;
		uint32_t tid;
	} key;
	struct stream definition;
	uint32_t capture; /* the stream that began the capture that this one is in, or 0 */
	uint64_t gaps;	  /* of its handles, when it was last known to be this stream */
	bool context_guessed;
};

struct stream_kind_note {
	uint32_t order_key;
	enum stream_kind kind;
};

struct captured_event {
	uint64_t handle;
	uint32_t capture;
};

static inline uint32_t context_id(struct handles *handles, uint64_t handle)
{
	struct known_context *context;

	if (!handle)
		return CONTEXT_UNKNOWN;
	context = map_obtain(&handles->contexts, &handle, struct known_context);
	if (!context->id)
		context->id = map_count(&handles->contexts);
	return context->id;
}

static inline uint32_t *top_of(struct thread_contexts *thread)
{
	return array_at(&thread->stack, thread->stack.count ? thread->stack.count - 1 : 0);
}

void handles_lose_track(struct handles *handles)
{
	handles->gaps++;
	map_free(&handles->captured_events);
}

void handles_switch_context(struct handles *handles, struct thread_contexts *thread,
			    const struct call *call)
{
	uint32_t id = context_id(handles, call->object);

	if (call->result)
		return;
	if (thread->gaps != handles->gaps)
		thread->stack.count = 0;
	thread->gaps = handles->gaps;
	if (call->kind == CALL_CONTEXT_POP || (call->kind == CALL_CONTEXT_SET && !id))
		thread->stack.count -= thread->stack.count > 0;
	else if (call->kind == CALL_CONTEXT_SET || thread->stack.count == CONTEXT_STACK_MAX)
		*top_of(thread) = id;
	else
		array_push(&thread->stack, id);
}

static uint32_t current_context(struct handles *handles, struct thread_contexts *thread,
				const struct raw_handles *raw)
{
	uint32_t *top;

	if (thread->gaps != handles->gaps && (raw->context || raw->log_missing)) {
		thread->stack.count = 0;
		thread->gaps = handles->gaps;
	}
	top = top_of(thread);
	if (raw->context)
		*top = context_id(handles, raw->context);
	/* A thread that chose its context before the trace most likely chose the only one. */
	return !*top && !raw->log_missing && map_count(&handles->contexts) == 1 ? 1 : *top;
}

static bool is_context_guessed(const struct raw_handles *raw, const struct call *call)
{
	return !raw->context && !(raw->log_missing && call->context);
}

static struct stream_key key_of(const struct raw_handles *raw, const struct call *call)
{
	uint64_t handle = stream_handle_meant(raw->stream, raw->per_thread);

	return (struct stream_key){ handle, handle <= STREAM_HANDLE_PER_THREAD ? call->context : 0,
				    handle == STREAM_HANDLE_PER_THREAD ? call->tid : 0 };
}

static void define(struct handles *handles, struct definer *definer, struct known_stream *stream,
		   const struct raw_handles *raw, const struct call *call, enum stream_kind kind)
{
	handles->any_kind_unknown |= kind == STREAM_UNKNOWN;
	stream->capture = 0;
	stream->gaps = handles->gaps;
	stream->context_guessed = is_context_guessed(raw, call);
	stream->definition = (struct stream){ .process = call->process,
					      .context = call->context,
					      .kind = kind,
					      .seen_created = call->kind == CALL_STREAM_CREATE,
					      .parent = array_get(&handles->parents, call->context),
					      .handle = stream->key.handle };
	if (stream->definition.parent)
		stream->definition.seen_created = STREAM_HAS_PARENT;
	definer_stream(definer, &stream->definition);
}

/*
 * After a gap the handle may be another stream's. And a stream that we did not see made is taken
 * to be in the context of the thread that uses it, which only a launch proves.
 */
static void review(struct handles *handles, struct definer *definer, struct known_stream *stream,
		   const struct raw_handles *raw, const struct call *call)
{
	struct stream *definition = &stream->definition, before = *definition;

	if (stream->gaps != handles->gaps) {
		stream->gaps = handles->gaps;
		stream->capture = 0;
		if (stream->key.handle > STREAM_HANDLE_PER_THREAD) {
			/* An update would also apply to those, so it becomes a stream of its own.
			 */
			if (handles->ahead && definition->kind != STREAM_UNKNOWN)
				definition->id = 0;
			definition->kind = STREAM_UNKNOWN;
			handles->any_kind_unknown = true;
			definition->seen_created = false;
			stream->context_guessed = true;
		}
	}
	if (!is_context_guessed(raw, call) &&
	    (stream->context_guessed || (call->kind == CALL_LAUNCH && !definition->seen_created))) {
		definition->context = call->context;
		stream->context_guessed = false;
	}
	if (definition->kind != before.kind || definition->context != before.context)
		definer_stream(definer, definition);
}

static inline struct known_stream *stream_of(struct handles *handles, struct definer *definer,
					     const struct raw_handles *raw, const struct call *call)
{
	struct stream_key key = key_of(raw, call);
	struct known_stream *stream = map_obtain(&handles->streams, &key, struct known_stream);

	if (!stream->definition.id)
		define(handles, definer, stream, raw, call, stream_kind_of_handle(key.handle));
	/* Most calls are on a stream that is known for certain, in their own context. */
	if (stream->gaps != handles->gaps || stream->context_guessed ||
	    stream->definition.context != call->context)
		review(handles, definer, stream, raw, call);
	return stream;
}

/* Whatever it held before we looked holds up the context's other streams. */
static void meet_legacy_stream(struct handles *handles, struct definer *definer,
			       const struct raw_handles *raw, const struct call *call)
{
	struct raw_handles legacy = *raw;

	if (handles->last_context == call->context + 1)
		return;
	handles->last_context = call->context + 1;
	legacy.stream = STREAM_HANDLE_LEGACY;
	stream_of(handles, definer, &legacy, call);
}

static void create_stream(struct handles *handles, struct definer *definer,
			  const struct raw_handles *raw, struct call *call)
{
	struct stream_key key = { .handle = call->object };
	bool non_blocking = call->bytes & FLAG_NON_BLOCKING;
	struct known_stream *stream;

	call->bytes = 0;
	if (call->result || key.handle <= STREAM_HANDLE_PER_THREAD)
		return;
	stream = map_obtain(&handles->streams, &key, struct known_stream);
	define(handles, definer, stream, raw, call,
	       non_blocking ? STREAM_NON_BLOCKING : STREAM_BLOCKING);
	call->stream = stream->definition.id;
}

/* A green context is a part of its GPU's primary context, which is taken to be the current one. */
static void note_green_context(struct handles *handles, const struct raw_handles *raw,
			       const struct call *call)
{
	uint32_t parent = array_get(&handles->parents, call->context) ?: call->context;
	uint32_t id = context_id(handles, raw->stream ?: call->object);

	if (!raw->stream)
		*array_at(&handles->parents, id) = parent == id ? CONTEXT_UNKNOWN : parent;
	else
		map_obtain(&handles->contexts, &call->object, struct known_context)->id = id;
}

/* One from before the trace has no known parent, so its streams had better be the current
 * context's. */
static uint32_t context_of_new_stream(const struct handles *handles, const struct raw_handles *raw,
				      const struct call *call)
{
	const struct known_context *green = map_find(&handles->contexts, &raw->stream);

	return green && array_get(&handles->parents, green->id) ? green->id : call->context;
}

static void end_capture(struct handles *handles, uint32_t capture)
{
	struct captured_event *event;
	struct known_stream *stream;

	map_each(stream, &handles->streams) {
		if (stream->capture == capture)
			stream->capture = 0;
	}
	map_each(event, &handles->captured_events) {
		if (event->capture == capture)
			map_delete(&handles->captured_events, event);
	}
}

/* A stream that waits for a captured event joins the capture with no call of its own. */
static void follow_capture(struct handles *handles, struct known_stream *stream, struct call *call)
{
	struct captured_event *event = map_find(&handles->captured_events, &call->object);

	/* An end that fails because the capture was spoilt still ends it. */
	if (call->kind == CALL_CAPTURE_END && stream->capture == stream->definition.id)
		end_capture(handles, stream->capture);
	if (call->result)
		return;
	if (call->kind == CALL_CAPTURE_BEGIN && stream->definition.kind != STREAM_LEGACY)
		stream->capture = stream->definition.id;
	else if (call->kind == CALL_STREAM_WAIT && event)
		stream->capture = event->capture;
	else if (call->kind == CALL_EVENT_RECORD && stream->capture)
		map_obtain(&handles->captured_events, &call->object, struct captured_event)
			->capture = stream->capture;
	if (stream->capture && call_kind_enqueues(call->kind))
		call->flags |= CALL_CAPTURED;
}

static void release_event(struct handles *handles, const struct call *call)
{
	struct captured_event *event = map_find(&handles->captured_events, &call->object);

	if (event && !call->result &&
	    (call->kind == CALL_EVENT_RECORD || call->kind == CALL_CONTEXT_RECORD ||
	     call->kind == CALL_EVENT_DESTROY))
		map_delete(&handles->captured_events, event);
}

static bool names_a_stream(enum call_kind kind)
{
	return call_kind_enqueues(kind) || kind == CALL_STREAM_SYNC || kind == CALL_STREAM_POLL ||
	       kind == CALL_STREAM_DESTROY || kind == CALL_CAPTURE_BEGIN ||
	       kind == CALL_CAPTURE_END || kind == CALL_OTHER;
}

static bool needs_context(const struct handles *handles, const struct raw_handles *raw,
			  const struct call *call)
{
	const struct known_stream *stream;

	if (!names_a_stream(call->kind))
		return call->kind == CALL_CONTEXT_SYNC || call->kind == CALL_CONTEXT_RECORD ||
		       call->kind == CALL_CONTEXT_WAIT || call_kind_may_drain_context(call->kind);
	if (raw->stream <= STREAM_HANDLE_PER_THREAD)
		return true;
	stream = map_find(&handles->streams, &(struct stream_key){ raw->stream });
	return !stream || stream->context_guessed || stream->gaps != handles->gaps;
}

static bool lacks_context(const struct handles *handles, const struct raw_handles *raw,
			  const struct call *call)
{
	if (call->context)
		return false;
	/* The probes' polls have no logs, and one on a stream with a handle needs no context. */
	if (call->kind == CALL_STREAM_POLL)
		return raw->stream <= STREAM_HANDLE_PER_THREAD &&
		       (raw->log_missing || map_count(&handles->contexts) > 1);
	return raw->log_missing && needs_context(handles, raw, call);
}

static bool only_waits(enum call_kind kind)
{
	return call_kind_is_sync(kind) || call_kind_is_poll(kind) ||
	       call_kind_may_drain_context(kind) || kind == CALL_OTHER;
}

void handles_pin(const struct handles *handles, struct thread_contexts *thread,
		 const struct raw_handles *raw, struct call *call)
{
	const struct known_stream *stream =
		map_find(&handles->streams, &(struct stream_key){ raw->stream });
	bool may_block = call->kind == CALL_STREAM_SYNC || call->kind == CALL_STREAM_POLL ||
			 call_kind_runs_on_device(call->kind);

	call->context = thread->gaps == handles->gaps ? *top_of(thread) : CONTEXT_UNKNOWN;
	if (may_block && stream && !needs_context(handles, raw, call) && !stream->capture)
		call->stream = stream->definition.id;
}

enum resolution handles_resolve(struct handles *handles, struct definer *definer,
				struct thread_contexts *thread, struct raw_handles *raw,
				struct call *call)
{
	struct known_stream *stream;
	bool capture_unseen;

	if (raw->context || !call->context)
		call->context = current_context(handles, thread, raw);
	if (call->stream)
		return RESOLUTION_SOUND;
	if (call->kind == CALL_CONTEXT_SYNC && call->object)
		call->context = context_id(handles, call->object);
	else if ((call->kind == CALL_CONTEXT_RECORD || call->kind == CALL_CONTEXT_WAIT) &&
		 raw->stream)
		call->context = context_id(handles, raw->stream);
	else if (unlikely(raw->makes_green_context) && !call->result && call->object)
		note_green_context(handles, raw, call);
	if (call->kind == CALL_STREAM_CREATE) {
		call->context = context_of_new_stream(handles, raw, call);
		create_stream(handles, definer, raw, call);
	}
	release_event(handles, call);
	if (lacks_context(handles, raw, call)) {
		call->flags |= CALL_UNRESOLVED;
		return only_waits(call->kind) ? RESOLUTION_SOUND : RESOLUTION_NO_CONTEXT;
	}
	if (!names_a_stream(call->kind))
		return RESOLUTION_SOUND;
	meet_legacy_stream(handles, definer, raw, call);
	stream = stream_of(handles, definer, raw, call);
	call->stream = stream->definition.id;
	capture_unseen = call->kind == CALL_CAPTURE_END && !call->result &&
			 stream->capture != stream->definition.id;
	handles->last_capture = stream->capture;
	follow_capture(handles, stream, call);
	raw->joined_capture = (call->flags & CALL_CAPTURED) && stream->capture != call->stream;
	if (call->kind == CALL_STREAM_DESTROY && !call->result)
		map_delete(&handles->streams, stream);
	return capture_unseen ? RESOLUTION_CAPTURE_UNSEEN : RESOLUTION_SOUND;
}

void handles_note_stream_kind(struct handles *handles, uint32_t order_key, bool non_blocking)
{
	/* The agent is untrusted, and ids are not used again: start afresh rather than grow. */
	if (map_count(&handles->stream_kinds) > UINT16_MAX)
		map_free(&handles->stream_kinds);
	map_obtain(&handles->stream_kinds, &order_key, struct stream_kind_note)->kind =
		non_blocking ? STREAM_NON_BLOCKING : STREAM_BLOCKING;
}

void handles_learn_stream(struct handles *handles, struct definer *definer,
			  const struct raw_handles *raw, uint32_t id, uint32_t order_key)
{
	const struct stream_kind_note *note;
	struct known_stream *stream;

	if (raw->stream <= STREAM_HANDLE_PER_THREAD)
		return;
	stream = map_find(&handles->streams, &(struct stream_key){ raw->stream });
	if (!stream || stream->definition.id != id || stream->definition.kind != STREAM_UNKNOWN)
		return;
	note = map_find(&handles->stream_kinds, &order_key);
	if (!note)
		return;
	stream->definition.kind = note->kind;
	definer_stream(definer, &stream->definition);
}

void handles_free(struct handles *handles)
{
	map_free(&handles->contexts);
	array_free(&handles->parents);
	map_free(&handles->streams);
	map_free(&handles->stream_kinds);
	map_free(&handles->captured_events);
}
