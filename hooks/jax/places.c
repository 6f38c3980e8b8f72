#include "hooks/jax/places.h"

#include "common/base/memo.h"
#include "hooks/kit/cells.h"
#include "hooks/kit/roles.h"
#include "hooks/kit/sites.h"

#include <string.h>

enum code_kind { CODE_OTHER = 1, CODE_OF_JAX, CODE_TRACES, CODE_OF_LOSS };

static const char *file_of(py_object *code) {
  return py_text(py_get(code, "co_filename"));
}

/* The code is kept, so that its address is not used again. */
static enum code_kind kind_of(py_object *code) {
  static struct memo kinds;
  enum code_kind kind = memo_find(&kinds, (uintptr_t)code);
  if (kind)
    return kind;
  const char *file = file_of(code);
  if (strstr(file, "/jax/_src/"))
    kind =
        starts_with(py_text(py_get(code, "co_name")), "trace_to_jaxpr") ? CODE_TRACES : CODE_OF_JAX;
  else
    kind = strstr(file, "/optax/losses/") || strstr(file, "/keras/src/losses/") ? CODE_OF_LOSS
                                                                                : CODE_OTHER;
  memo_put(&kinds, (uintptr_t)py_keep(code), kind);
  return kind;
}

static struct agent_frame frame_at(py_object *code, long instruction) {
  const char *file = file_of(code);
  int line = py.PyCode_Addr2Line(code, (int)instruction);
  struct agent_frame frame = {.file = file,
                              .function = py_text(py_get(code, "co_name")),
                              .line = line > 0 ? line : 0,
                              .role = python_role_of(file)};
  python_name_cell(&frame);
  return frame;
}

/* A traceback is cut where its jaxpr was traced. Jaxprs are cached, so frames beyond that, which
 * older releases keep, are those of whoever called the function first. */
static void add_frames(struct place *place, py_object *traceback) {
  py_object *raw = py_call(traceback, "raw_frames", "()");
  py_object *codes = py_at(raw, 0), *instructions = py_at(raw, 1), *code;
  ssize_t kept[4 * AGENT_MAX_FRAMES];
  size_t count = 0;
  uint64_t key = hash_combine(0x6a6178, place->site);
  for (ssize_t i = 0; count < ARRAY_LENGTH(kept) && (code = py_at(codes, i)); i++) {
    enum code_kind kind = kind_of(code);
    if (kind == CODE_TRACES)
      break;
    if (kind == CODE_OF_JAX)
      continue;
    place->traits |= kind == CODE_OF_LOSS ? AGENT_OP_IS_LOSS : 0;
    key = hash_combine(hash_combine(key, (uintptr_t)code), py_integer(py_at(instructions, i)));
    kept[count++] = i;
  }
  agent_site site = count ? agent_site_find(key) : place->site;
  struct agent_frame frames[ARRAY_LENGTH(kept)];
  for (size_t i = 0; !site && i < count; i++)
    frames[i] = frame_at(py_at(codes, kept[i]), py_integer(py_at(instructions, kept[i])));
  place->site = site || !count ? site : agent_site_add_inside(key, frames, count, place->site);
}

static bool is_transform(py_object *entry, const char *name) {
  return !strcmp(py_class_name(entry), "Transform") &&
         (!name || !strcmp(py_text(py_get(entry, "name")), name));
}

bool is_transposed(py_object *name_stack) {
  py_object *stack = py_get(name_stack, "stack");
  for (ssize_t i = 0; py_at(stack, i); i++)
    if (is_transform(py_at(stack, i), "transpose"))
      return true;
  return false;
}

static void add_scopes(struct place *place, py_object *name_stack) {
  py_object *stack = py_get(name_stack, "stack"), *entry;
  char path[512];
  struct text text = TEXT_OVER(path);
  if (!py_length(stack))
    return;
  text_add(&text, agent_text_of(place->scope));
  for (ssize_t i = 0; (entry = py_at(stack, i)); i++) {
    place->is_backward |= is_transform(entry, "transpose");
    place->traits |= is_transform(entry, "jvp") ? AGENT_OP_TAPED : 0;
    if (!is_transform(entry, NULL))
      text_addf(&text, "%s%s", text.length ? "/" : "", py_text(py_get(entry, "name")));
  }
  place->scope = agent_label_of(path);
}

struct place place_inside(struct place caller, py_object *source_info) {
  py_object *traceback = py_get(source_info, "traceback");
  if (traceback && traceback != py.none)
    add_frames(&caller, traceback);
  add_scopes(&caller, py_get(source_info, "name_stack"));
  return caller;
}

static bool is_outside_jax(const struct python_frame *frame, struct agent_frame *described,
                           void *unused) {
  (void)frame, (void)unused;
  return !strstr(described->file, "/jax/_src/");
}

/* An eager backward pass says which forward line each of its ops belongs to. */
struct place place_of_call(void) {
  struct python_frame frame;
  struct place place = place_inside((struct place){0}, py_get(jax.source_context, "context"));
  if (!place.site && python_innermost_frame(&frame))
    place.site = python_site_from(frame, 2, is_outside_jax, NULL);
  return place;
}

bool has_steep_slope(enum agent_family family) {
  return family == AGENT_FAMILY_SQRT || family == AGENT_FAMILY_RSQRT ||
         family == AGENT_FAMILY_LOG || family == AGENT_FAMILY_POW ||
         family == AGENT_FAMILY_INVERSE_TRIG;
}

/* One call of jax.numpy is several ops at one site. The likeliest to be at fault stands for them.
 */
static int rank_as_forward(enum agent_family family) {
  return family == AGENT_FAMILY_SQRT ? 3
         : has_steep_slope(family)   ? 2
                                     : family && family != AGENT_FAMILY_CAST;
}

struct agent_op op_at(struct place place, struct agent_op_type type) {
  static struct memo forward_ops; /* by site */
  uint64_t word = memo_find(&forward_ops, place.site + 1);
  struct agent_op_type forward = {(agent_name)word, word >> 32, 0};
  if (!place.is_backward && type.name &&
      (!word || rank_as_forward(type.family) > rank_as_forward(forward.family)))
    memo_put(&forward_ops, place.site + 1, (uint64_t)type.family << 32 | type.name);
  type.traits |= place.traits | (place.scope ? AGENT_OP_IN_MODEL : 0);
  return (struct agent_op){.host = &jax_host,
                           .type = type,
                           .forward = place.is_backward ? forward : (struct agent_op_type){0},
                           .phase = place.is_backward ? PHASE_BACKWARD : PHASE_FORWARD,
                           .site = place.site,
                           .scope = place.scope};
}
