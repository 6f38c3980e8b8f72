/* After one of these calls the host may change or release memory with no op, or from another
 * stream. So any scan that is held back must go first. */
#include "hooks/cuda/wrappers.h"

static int flush(const struct passage *passage, WORDS) {
  agent_flush_scans();
  return PASS_WORDS(passage);
}

TWIN_WORD_ROUTES(record, "cuEventRecord", "", 2000, flush)
TWIN_WORD_ROUTES(record_with_flags, "cuEventRecordWithFlags", "", 11010, flush)
TWIN_WORD_ROUTES(wait_for_stream, "cuStreamSynchronize", "", 2000, flush)
WORD_ROUTE(wait_for_context_v1, "cuCtxSynchronize", "", 2000, flush)
WORD_ROUTE(wait_for_context_v2, "cuCtxSynchronize", "_v2", 13000, flush)
WORD_ROUTE(destroy_stream, "cuStreamDestroy", "_v2", 4000, flush)
TWIN_WORD_ROUTES(fill, "cuMemsetD8Async", "", 3020, flush)
WORD_ROUTE(unmap, "cuMemUnmap", "", 10020, flush)
