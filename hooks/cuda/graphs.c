/* The driver's functions that capture, instantiate and launch graphs. */
#include "hooks/cuda/wrappers.h"

/* ---- Capturing ---- */

/* 0 if the stream is in no capture, or the driver is older than CUDA 11.3. */
static uint64_t capture_of(const struct passage *passage, CUstream stream, bool *is_capturing) {
  CUresult (*get_info)(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *, void *,
                       size_t *) = route_neighbour(passage->real, "cuStreamGetCaptureInfo_v2");
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  *is_capturing =
      get_info &&
      get_info(meant(passage, stream), &status, &id, NULL, NULL, NULL) == CUDA_SUCCESS &&
      status != CU_STREAM_CAPTURE_STATUS_NONE;
  return *is_capturing ? id : 0;
}

static int begin_capture(const struct passage *passage, WORDS) {
  agent_capture_begins();
  int result = PASS_WORDS(passage);
  if (result != CUDA_SUCCESS)
    agent_capture_ends(0, NULL);
  return result;
}
TWIN_WORD_ROUTES(begin_capture_v1, "cuStreamBeginCapture", "", 10000, begin_capture)
TWIN_WORD_ROUTES(begin_capture, "cuStreamBeginCapture", "_v2", 10010, begin_capture)

/* This is how the body of a conditional node is captured, which no launch names. */
static int begin_capture_to_graph(const struct passage *passage, WORDS) {
  if (agent_has_framework() && !agent_op_in_flight())
    agent_unwatched("ops in the conditional parts of CUDA graphs",
                    "a bad value is found at the next op");
  return begin_capture(passage, WORD_ARGUMENTS);
}
TWIN_WORD_ROUTES(begin_capture_to_graph, "cuStreamBeginCaptureToGraph", "", 12030,
                 begin_capture_to_graph)

static int end_capture(const struct passage *passage, CUstream stream, CUgraph *graph) {
  bool was_capturing, is_capturing;
  uint64_t id = capture_of(passage, stream, &was_capturing);
  int result = REAL(passage, (CUstream, CUgraph *))(stream, graph);
  capture_of(passage, stream, &is_capturing);
  if (was_capturing && !is_capturing)
    agent_capture_ends(id, result == CUDA_SUCCESS && graph ? *graph : NULL);
  return result;
}
TWIN_ROUTES(end_capture, "cuStreamEndCapture", "", "_ptsz", 10000, end_capture,
            (CUstream stream, CUgraph *graph), (stream, graph))

/* ---- Handles ---- */

static int make_from(const struct passage *passage, WORDS) {
  int result = PASS_WORDS(passage);
  if (result == CUDA_SUCCESS)
    agent_graph_copied(*(void **)first, second);
  return result;
}
WORD_ROUTE(clone, "cuGraphClone", "", 10000, make_from)
WORD_ROUTE(instantiate_v1, "cuGraphInstantiate", "", 10000, make_from)
WORD_ROUTE(instantiate_v2, "cuGraphInstantiate", "_v2", 11000, make_from)
WORD_ROUTE(instantiate_with_flags, "cuGraphInstantiateWithFlags", "", 11040, make_from)
TWIN_WORD_ROUTES(instantiate_with_parameters, "cuGraphInstantiateWithParams", "", 12000, make_from)

static int update(const struct passage *passage, WORDS) {
  int result = PASS_WORDS(passage);
  if (result == CUDA_SUCCESS)
    agent_graph_copied(first, second);
  return result;
}
WORD_ROUTE(update_v1, "cuGraphExecUpdate", "", 10020, update)
WORD_ROUTE(update_v2, "cuGraphExecUpdate", "_v2", 12000, update)

/* A kernel with new arguments may no longer write what its scan reads. */
static int forget(const struct passage *passage, WORDS) {
  agent_graph_copied(first, NULL);
  return PASS_WORDS(passage);
}
WORD_ROUTE(destroy, "cuGraphDestroy", "", 10000, forget)
WORD_ROUTE(destroy_executable, "cuGraphExecDestroy", "", 10000, forget)
WORD_ROUTE(set_kernel_v1, "cuGraphExecKernelNodeSetParams", "", 10010, forget)
WORD_ROUTE(set_kernel_v2, "cuGraphExecKernelNodeSetParams", "_v2", 12000, forget)
WORD_ROUTE(set_node, "cuGraphExecNodeSetParams", "", 12020, forget)

/* ---- Launching ---- */

static int report_launch(const struct passage *passage, CUgraphExec graph, CUstream stream) {
  PASS_ON((CUgraphExec, CUstream), (graph, stream), cuda_call_of_graph(meant(passage, stream)));
}

static int launch(const struct passage *passage, CUgraphExec graph, CUstream stream) {
  agent_flush_scans();
  struct agent_graph_launch *own =
      cuda_call_is_hosts() ? agent_graph_begins(graph, meant(passage, stream)) : NULL;
  int result = report_launch(passage, graph, stream);
  if (own)
    agent_graph_ends(own, result == CUDA_SUCCESS);
  return result;
}
TWIN_ROUTES(launch_graph, "cuGraphLaunch", "", "_ptsz", 10000, launch,
            (CUgraphExec graph, CUstream stream), (graph, stream))
