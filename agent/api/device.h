/* For hooks that see below the level of ops: drivers, and libraries that frameworks call. */
#ifndef AGENT_API_DEVICE_H
#define AGENT_API_DEVICE_H

#include "agent/api/events.h"

struct agent_running_op {
  uint64_t id, step;
  agent_name name;
  agent_site site;
  const struct agent_host *host;
  /* The last allocation that a GPU's driver refused during the op, which may yet recover. */
  uint64_t refused_bytes;
  uint32_t refusing_device;
  bool is_on_gpu; /* going by its first input */
  uint32_t device_index;
};
/* The op that this thread has begun and not ended, or NULL. */
const struct agent_running_op *agent_op_in_flight(void);
void agent_device_refusal(uint64_t bytes, uint32_t device_index);

/* Whether this thread is inside the agent, so that what it asks of a driver is not the host's. */
bool agent_is_at_work(void);
/* Whether a host that is not a mere library has reported an op. */
bool agent_has_framework(void);
bool agent_thread_has_run_op(void);

/* A request to a device's driver. */
struct agent_device_call {
  enum device_work kind;
  agent_name name; /* a kernel's, as the driver gives it, or the direction of a copy */
  agent_site site; /* not read if this thread has an op in flight, whose site it then takes */
  uint32_t device_index;
  uint32_t correlation; /* joins the call to the device's own timings; 0 if there are none */
  uint64_t stream;
  uint32_t grid[3], block[3]; /* of a kernel */
  uint64_t address, bytes;    /* of the others */
};
void agent_device_call(const struct agent_host *host, const struct agent_device_call *call);

/* The host's launches pass through the hook, so its captures and waits will too. Until this is
 * said, and once it has been unsaid, the agent asks the driver at each op and holds no scan back.
 */
void agent_driver_is_hooked(bool is_hooked);

/* For a hook that cannot ask its framework which stream a kernel uses. */
struct agent_stream_log {
  void *expected;
  bool has_expected, has_other; /* whether something was launched on that stream, and on another */
  void *other;                  /* the first such */
};
/* Until it is called with NULL, this thread's launches are noted in `log`. Returns the last one. */
struct agent_stream_log *agent_log_streams(struct agent_stream_log *log);
/* From the driver's hook. */
void agent_note_launch(void *stream);

/* ---- Kernels that are launched outside any op ---- */

struct agent_kernel {
  agent_name name;
  void *stream;
  uint32_t device_index;
  uint64_t threads;
  const uint64_t *words; /* the aligned words of its arguments: any may point into a tensor */
  size_t word_count;
};

/* Whether a launch by this thread, now, may be such a kernel on a framework's tensors. */
bool agent_wants_kernel(void);
/* Before the launch. Returns what to give agent_kernel_ends after it, or NULL for no such call. */
struct agent_kernel_op *agent_kernel_begins(const struct agent_kernel *kernel);
void agent_kernel_ends(struct agent_kernel_op *op, bool was_launched);

/* ---- Graphs. A handle is the driver's, of a graph or of an executable one. ---- */

/* Before a stream starts to capture. */
void agent_capture_begins(void);
/* For each of those. `id` is the driver's, or 0 if it never began. `graph` is NULL if it failed. */
void agent_capture_ends(uint64_t id, const void *graph);
/* `handle` now runs what `source` does. With NULL, it is gone or runs something unknown. */
void agent_graph_copied(const void *handle, const void *source);
/* Around a launch, as for kernels. */
struct agent_graph_launch *agent_graph_begins(const void *handle, void *stream);
void agent_graph_ends(struct agent_graph_launch *launch, bool was_launched);

/* When the device really did it. This may come on any thread, long after the call. */
struct agent_device_time {
  enum device_work kind;
  agent_name name;
  uint32_t device_index, correlation, stream_number;
  uint64_t start_ns, duration_ns; /* on CLOCK_REALTIME */
};
void agent_device_time(const struct agent_device_time *time);

/* For marking ops and steps in another tool. The callbacks run on the host's thread, just around
 * the op's own work, and when a step has ended. The observer must last. */
struct agent_observer {
  void (*op_begins)(const struct agent_op *op);
  void (*op_ends)(const struct agent_op *op);
  void (*step_ended)(uint64_t step);
  struct agent_observer *next; /* the agent's own */
};
void agent_observe(struct agent_observer *observer);

#endif
