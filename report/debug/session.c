#include "report/debug/session.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_IDS 2048

static void view_free(struct view *view) {
  node_names_free(&view->names);
  op_list_free(&view->list);
  *view = (struct view){0};
}

static void forget_process(struct session *session) {
  view_free(&session->view);
  for (size_t i = 0; i < SESSION_BLOCKS; i++) {
    op_list_free(&session->blocks[i].list);
    session->blocks[i].first_id = 0;
  }
  session->origins.count = 0;
  if (session->has_process)
    process_free(&session->process);
}

static void add_origin(struct session *session, struct wire record, bool is_finding) {
  static struct finding finding;
  struct wire fields = record;
  wire_finding(&fields, &finding);
  if (!fields.failed)
    *LIST_ADD(session->origins) = (struct known_origin){finding.op_id, record, is_finding};
}

static int compare_origins(const void *left, const void *right) {
  const struct known_origin *a = left, *b = right;
  return a->is_finding != b->is_finding ? b->is_finding - a->is_finding
                                        : COMPARE(a->op_id, b->op_id);
}

void session_load(struct session *session, const char *process_folder) {
  char folder[PATH_MAX];
  COPY_STRING(folder, process_folder);
  if (session->has_process && strcmp(session->process.folder, folder) != 0)
    op_index_free(&session->index);
  forget_process(session);
  process_read(&session->process, folder, (struct process_reading){.skips_ops = true});
  session->has_process = true;
  op_index_update(&session->index, folder);
  LIST_EACH (record, session->process.findings) {
    add_origin(session, *record, true);
  }
  LIST_EACH (cause, session->process.causes) {
    if (cause->origin.at)
      add_origin(session, cause->origin, false);
  }
  LIST_SORT(session->origins, compare_origins);
}

void session_add_finding(struct session *session, struct finding *finding) {
  uint8_t *record = *LIST_ADD(session->process.owned) = allocate(FINDING_MAX_BYTES);
  struct wire wire = wire_writer(record, FINDING_MAX_BYTES);
  wire_finding(&wire, finding);
  add_origin(session, wire_reader(record, wire.at - record), true);
  LIST_SORT(session->origins, compare_origins);
}

void session_end_command(struct session *session) {
  LIST_EACH (op, session->strays) {
    free((*op)->tensors);
    free(*op);
  }
  session->strays.count = 0;
  arena_free(&session->arena);
  screen_free(&session->screen);
}

void session_free(struct session *session) {
  session_end_command(session);
  forget_process(session);
  op_index_free(&session->index);
  arena_free(&session->printed_arena);
  for (size_t i = 0; i < SESSION_SCREENS; i++)
    screen_free(&session->screens[i]);
  free(session->origins.items);
  free((void *)session->strays.items);
}

static void load_view(struct session *session, uint64_t step, struct range ids, uint64_t wanted_id,
                      uint64_t last_id) {
  struct view *view = &session->view;
  view_free(view);
  view->step = step;
  view->is_part = ids.last - ids.first >= VIEW_MAX_OPS;
  ids.first += (wanted_id - ids.first) / VIEW_MAX_OPS * VIEW_MAX_OPS;
  ids.last = ids.last - ids.first >= VIEW_MAX_OPS ? ids.first + VIEW_MAX_OPS - 1 : ids.last;
  op_list_load(&view->list, &session->index,
               (struct range){ids.first, ids.last < last_id ? ids.last : last_id});
  view->is_part |= view->list.is_cut;
  size_t kept = 0;
  LIST_EACH (op, view->list.ops) {
    if (op->step == step)
      view->list.ops.items[kept++] = *op;
    else
      free(op->tensors);
  }
  view->list.ops.count = kept;
  view->names = node_names_make(&view->list, &session->process);
}

bool view_step(struct session *session, uint64_t step) {
  struct range ids = op_index_find_step(&session->index, &step);
  if (ids.first <= ids.last)
    load_view(session, step, ids, ids.first, UINT64_MAX);
  return ids.first <= ids.last;
}

bool view_op(struct session *session, uint64_t op_id, uint64_t last_id) {
  const struct traced_op *op = session_peek_op(session, op_id);
  if (!op)
    return false;
  uint64_t step = op->step;
  struct range ids = op_index_find_step(&session->index, &step);
  if (range_holds(ids, op_id))
    load_view(session, step, ids, op_id, last_id);
  return range_holds(ids, op_id);
}

/* After the last update there may be only an op that reads the loss. */
void view_last_step(struct session *session) {
  bool has_outputs = false;
  view_op(session, session->index.ids.last, UINT64_MAX);
  LIST_EACH (op, session->view.list.ops) {
    has_outputs |= op->output_count && !op_outputs(op)->is_alias;
  }
  if (!has_outputs && session->view.step > session->index.steps.first)
    view_step(session, session->view.step - 1);
}

bool view_holds(const struct session *session, const struct traced_op *op) {
  return op_list_find(&session->view.list, op->id) == op;
}

const struct traced_op *session_peek_op(struct session *session, uint64_t id) {
  const struct traced_op *op = op_list_find(&session->view.list, id);
  if (op || !id || id > UINT64_MAX - BLOCK_IDS)
    return op;
  uint64_t first_id = (id - 1) / BLOCK_IDS * BLOCK_IDS + 1;
  __typeof__(session->blocks[0]) *block = &session->blocks[first_id / BLOCK_IDS % SESSION_BLOCKS];
  if (block->first_id != first_id)
    op_list_load(&block->list, &session->index, (struct range){first_id, first_id + BLOCK_IDS - 1});
  block->first_id = first_id;
  return op_list_find(&block->list, id);
}

const struct traced_op *session_op(struct session *session, uint64_t id) {
  const struct traced_op *op = session_peek_op(session, id);
  if (!op || view_holds(session, op))
    return op;
  struct traced_op *copy = *LIST_ADD(session->strays) = duplicate(op, sizeof *op);
  copy->tensors =
      duplicate(op->tensors, (op->input_count + op->output_count) * sizeof *op->tensors);
  return copy;
}

static const struct finding *decode(struct session *session, const struct known_origin *origin) {
  static struct finding finding;
  return process_finding(&session->process, origin->record, &finding) ? &finding : NULL;
}

const struct finding *session_origin_at(struct session *session, uint64_t op_id) {
  LIST_EACH (origin, session->origins) {
    if (origin->op_id == op_id)
      return decode(session, origin);
  }
  return NULL;
}

const struct finding *session_finding(struct session *session, size_t index) {
  bool exists = index < session->origins.count && session->origins.items[index].is_finding;
  return exists ? decode(session, &session->origins.items[index]) : NULL;
}
