/* Each thread queues its ops on a stream of its own, as long as there are enough to go round. */
#ifndef RUNTIME_CUDA_STREAMS_H
#define RUNTIME_CUDA_STREAMS_H

#include "runtime/cuda/arguments.h"
#include "runtime/cuda/driver.h"

#include <pthread.h>

typedef struct stream {
  int device;
  CUstream handle;
  CUevent marker;     /* for other streams to wait on */
  index_fault *fault; /* mapped, at the same address on the device */
  CUdeviceptr fault_claim;
  pthread_mutex_t lock; /* for making the members, and for each use of `blas` */
  void *blas;
} stream;

extern const stream_methods cuda_streams;

/* The stream and the site of the op that this thread has begun. */
stream *stream_of_op(void);
const tfc_site *site_of_op(void);

/* Working memory for that op. Giving it back at once is safe, as reuse waits for the stream. */
tfc_status stream_borrow(uint64_t floats, storage **block);

#endif
