/* A host that drives the event API directly. It computes nothing: a test gives each op's result. */
#ifndef TESTS_AGENT_HOST_H
#define TESTS_AGENT_HOST_H

#include "agent/api/events.h"
#include "report/summary/summary.h"
#include "tests/support/cmocka.h"

#include <math.h>

#define INF INFINITY
#define MAX_VALUES 8

struct values {
  float at[MAX_VALUES];
  int64_t count;
};
#define V(...) ((struct values){{__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float)})

struct tensor {
  struct values values;
  float *held; /* what the view shows, wherever that is */
  struct agent_view view;
  const char *name;
};

/* A tensor that no op has made. */
struct tensor *tensor(struct values values);
struct tensor *slice(struct tensor *whole, int64_t first, int64_t count);
/* Changes it behind the agent's back. */
void write_tensor(struct tensor *x, struct values values);
/* This and the above are replaced by tests that put tensors on a device. */
void place_tensor(struct tensor *x);

struct call {
  const char *name;
  uint32_t line; /* of job.py */
  struct tensor *in[3];
  enum agent_family family, forward_family;
  uint32_t traits;
  enum phase phase; /* 0 counts as forward */
  const char *forward;
  double scalar;      /* 0 for none */
  struct tensor *out; /* written in place of a new tensor */
  uint32_t flags;     /* of the output */
  enum agent_role updates;
  enum collective_kind collective; /* on the group "all" */
};

struct tensor *run_call(struct call call, struct values result);
/* Such as OP(V(0, -INF), "log", 7, {x}, FAMILY(LOG), EACH). */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#define OP(result, ...) run_call((struct call){__VA_ARGS__}, result)
#define FAMILY(name) .family = AGENT_FAMILY_##name
#define EACH .traits = AGENT_OP_ELEMENTWISE
#define BACKWARD(of) .phase = PHASE_BACKWARD, .forward = (of)

struct agent_op op_at(const char *name, uint32_t line);
/* An op that brings finite or non-finite data in. */
struct tensor *load(uint32_t line, struct values values);
void sink(enum agent_sink_kind kind, struct tensor *x);
/* Sums at line 90, and differentiates that. */
void take_loss(struct tensor *x);
void end_step(void);
/* Gives a loss scale its new value. */
void set_loss_scale(float value);
/* Adds `gradient` to `weight`, at line 99. */
void update(struct tensor *weight, struct tensor *gradient);

/* Runs the scenario in a child process and reads its run folder. The result lasts until the next
 * call. */
const struct summary *watch(void (*scenario)(void));
/* The only finding, which must be at this op and line. */
const struct finding *only_finding(const struct summary *summary, const char *op, uint32_t line);

/* Defines a test whose body is the scenario, and which goes on with EXPECT. */
#define SCENARIO(name)                                                                             \
  static void name##_scenario(void);                                                               \
  static void name##_expect(const struct summary *run);                                            \
  TEST(name) {                                                                                     \
    name##_expect(watch(name##_scenario));                                                         \
  }                                                                                                \
  static void name##_scenario(void)
#define EXPECT(name) static void name##_expect(const struct summary *run)

#endif
