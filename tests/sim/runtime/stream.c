// SPDX-License-Identifier: BSD-2-Clause
/* Streams, events and graphs. Their handles and flags are the driver's own. */
#include "runtime/runtime.h"

API(cudaStreamCreate, NEEDS_CONTEXT, (CUstream *stream), cu->cuStreamCreate(stream, 0));
API(cudaStreamCreateWithFlags, NEEDS_CONTEXT, (CUstream *stream, unsigned int flags),
    cu->cuStreamCreate(stream, flags));
API(cudaStreamCreateWithPriority, NEEDS_CONTEXT,
    (CUstream *stream, unsigned int flags, int priority),
    cu->cuStreamCreateWithPriority(stream, flags, priority));
API(cudaStreamDestroy, NEEDS_CONTEXT, (CUstream stream), cu->cuStreamDestroy(stream));
STREAM_API(cudaStreamSynchronize, _ptsz, (CUstream stream), cu->cuStreamSynchronize(stream));
STREAM_API(cudaStreamQuery, _ptsz, (CUstream stream), cu->cuStreamQuery(stream));
STREAM_API(cudaStreamWaitEvent, _ptsz, (CUstream stream, CUevent event, unsigned int flags),
	   cu->cuStreamWaitEvent(stream, event, flags));
STREAM_API(cudaStreamGetFlags, _ptsz, (CUstream stream, unsigned int *flags),
	   cu->cuStreamGetFlags(stream, flags));
STREAM_API(cudaStreamGetPriority, _ptsz, (CUstream stream, int *priority),
	   cu->cuStreamGetPriority(stream, priority));
STREAM_API(cudaStreamGetId, _ptsz, (CUstream stream, unsigned long long *id),
	   cu->cuStreamGetId(stream, id));
STREAM_API(cudaStreamAddCallback, _ptsz,
	   (CUstream stream, CUstreamCallback callback, void *data, unsigned int flags),
	   cu->cuStreamAddCallback(stream, callback, data, flags));
STREAM_API(cudaLaunchHostFunc, _ptsz, (CUstream stream, CUhostFn function, void *data),
	   cu->cuLaunchHostFunc(stream, function, data));

API(cudaEventCreate, NEEDS_CONTEXT, (CUevent *event), cu->cuEventCreate(event, 0));
API(cudaEventCreateWithFlags, NEEDS_CONTEXT, (CUevent *event, unsigned int flags),
    cu->cuEventCreate(event, flags));
API(cudaEventDestroy, NEEDS_DRIVER, (CUevent event), cu->cuEventDestroy(event));
API(cudaEventQuery, NEEDS_DRIVER, (CUevent event), cu->cuEventQuery(event));
API(cudaEventSynchronize, NEEDS_DRIVER, (CUevent event), cu->cuEventSynchronize(event));
API(cudaEventElapsedTime, NEEDS_DRIVER, (float *milliseconds, CUevent start, CUevent end),
    cu->cuEventElapsedTime(milliseconds, start, end));
STREAM_API(cudaEventRecord, _ptsz, (CUevent event, CUstream stream),
	   cu->cuEventRecord(event, stream));
STREAM_API(cudaEventRecordWithFlags, _ptsz, (CUevent event, CUstream stream, unsigned int flags),
	   cu->cuEventRecordWithFlags(event, stream, flags));

STREAM_API(cudaStreamBeginCapture, _ptsz, (CUstream stream, CUstreamCaptureMode mode),
	   cu->cuStreamBeginCapture(stream, mode));
STREAM_API(cudaStreamEndCapture, _ptsz, (CUstream stream, CUgraph *graph),
	   cu->cuStreamEndCapture(stream, graph));
STREAM_API(cudaStreamIsCapturing, _ptsz, (CUstream stream, CUstreamCaptureStatus *status),
	   cu->cuStreamIsCapturing(stream, status));
API(cudaThreadExchangeStreamCaptureMode, NEEDS_DRIVER, (CUstreamCaptureMode *mode),
    cu->cuThreadExchangeStreamCaptureMode(mode));
#if SIM_MAJOR == 12
STREAM_API(cudaStreamGetCaptureInfo_v2, _ptsz,
	   (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
	    const CUgraphNode **nodes, size_t *count),
	   cu->get_capture_info(stream, status, id, graph, nodes, NULL, count));
#else
STREAM_API(cudaStreamGetCaptureInfo, _ptsz,
	   (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
	    const CUgraphNode **nodes, const void **edges, size_t *count),
	   cu->get_capture_info(stream, status, id, graph, nodes, edges, count));
#endif

API(cudaGraphInstantiate, NEEDS_CONTEXT,
    (CUgraphExec *exec, CUgraph graph, unsigned long long flags),
    cu->cuGraphInstantiateWithFlags(exec, graph, flags));
API(cudaGraphInstantiateWithFlags, NEEDS_CONTEXT,
    (CUgraphExec *exec, CUgraph graph, unsigned long long flags),
    cu->cuGraphInstantiateWithFlags(exec, graph, flags));
API(cudaGraphGetNodes, NEEDS_DRIVER, (CUgraph graph, CUgraphNode *nodes, size_t *count),
    cu->cuGraphGetNodes(graph, nodes, count));
API(cudaGraphDestroy, NEEDS_DRIVER, (CUgraph graph), cu->cuGraphDestroy(graph));
API(cudaGraphExecDestroy, NEEDS_DRIVER, (CUgraphExec exec), cu->cuGraphExecDestroy(exec));
STREAM_API(cudaGraphLaunch, _ptsz, (CUgraphExec exec, CUstream stream),
	   cu->cuGraphLaunch(exec, stream));
