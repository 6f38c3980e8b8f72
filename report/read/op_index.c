#include "report/read/op_index.h"

#include "common/base/system.h"
#include "common/base/text.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#define CURSOR_BLOCK_IDS 8192
#define LIST_MAX_TENSORS 1000000

struct indexing {
  struct op_index *index;
  struct indexed_file *file;
  struct indexed_chunk chunk;
};

static void note_op(const struct traced_op *op, void *context) {
  struct indexing *indexing = context;
  range_include(&indexing->chunk.ids, op->id);
  range_include(&indexing->chunk.steps, op->step);
  range_include(&indexing->chunk.times, op->start_ns + op->duration_ns);
  indexing->chunk.op_count++;
}

static void note_scope(const struct traced_scope *scope, void *context) {
  range_include(&((struct indexing *)context)->chunk.times, scope->time_ns);
}

static void note_verdict(const struct traced_verdict *verdict, void *context) {
  range_include(&((struct indexing *)context)->chunk.ids, verdict->op_id);
}

static void note_values(const struct values_event *event, void *context) {
  range_include(&((struct indexing *)context)->chunk.ids, event->key.op_id);
}

static void index_chunk(struct indexing *indexing, const struct chunk_header *header,
                        const uint8_t *records, struct indexed_chunk chunk) {
  chunk.ids = chunk.steps = chunk.times = RANGE_EMPTY;
  chunk.sequence = header->sequence;
  chunk.thread = header->thread;
  indexing->chunk = chunk;
  events_visit(header, records,
               (struct event_visitor){note_op, note_verdict, indexing, .values = note_values,
                                      .scope = note_scope});
  /* Events with no time happened before the chunk was written, like all in earlier chunks. */
  size_t count = indexing->index->chunks.count;
  uint64_t earlier = count ? indexing->index->chunks.items[count - 1].times.last : 0;
  if (earlier >= indexing->chunk.times.last)
    range_include(&indexing->chunk.times, earlier);
  *LIST_ADD(indexing->index->chunks) = indexing->chunk;
}

static void index_frame(const struct chunk_header *header, const uint8_t *records,
                        struct frame_place extent, void *context) {
  struct indexing *indexing = context;
  indexing->file->bytes_read = extent.offset + extent.size;
  if (header->stream == STREAM_OPS)
    index_chunk(indexing, header, records,
                (struct indexed_chunk){.path = indexing->file->path, .extent = extent});
}

static struct indexed_file *file_at(struct op_index *index, const char *path) {
  LIST_EACH (file, index->files) {
    if (!strcmp(file->path, path))
      return file;
  }
  struct indexed_file *file = LIST_ADD(index->files);
  file->path = duplicate_string(path);
  return file;
}

static void index_files(struct indexing *indexing, const char *folder) {
  struct dirent **entries;
  char path[PATH_MAX];
  int count = scandir(folder, &entries, NULL, versionsort);
  for (int i = 0; i < count; i++) {
    if (starts_with(entries[i]->d_name, OPS_FILE_PREFIX) &&
        join_path(path, folder, entries[i]->d_name)) {
      indexing->file = file_at(indexing->index, path);
      chunks_read_part(indexing->file->path,
                       (struct frame_place){indexing->file->bytes_read, UINT64_MAX}, index_frame,
                       indexing);
    }
    free(entries[i]);
  }
  if (count >= 0)
    free(entries);
}

static void index_live_slots(struct indexing *indexing) {
  struct op_index *index = indexing->index;
  size_t number = 0;
  bool is_whole;
  for (const struct live_slot *slot; (slot = live_next_slot(&index->live, &number, &is_whole));) {
    bool is_new = is_whole && slot->chunk.stream == STREAM_OPS && slot->chunk.bytes;
    for (size_t i = 0; is_new && i < index->chunks.count; i++)
      is_new = index->chunks.items[i].sequence != slot->chunk.sequence;
    if (is_new)
      index_chunk(indexing, &slot->chunk, slot->records, (struct indexed_chunk){.slot = slot});
  }
}

void op_index_update(struct op_index *index, const char *folder) {
  char path[PATH_MAX];
  while (index->chunks.count && index->chunks.items[index->chunks.count - 1].slot)
    index->chunks.count--;
  free(index->live.bytes);
  /* The live file comes first: a chunk that leaves it meanwhile is then found in a file. */
  index->live = join_path(path, folder, LIVE_FILE) ? live_read(path) : (struct live_file){0};
  struct indexing indexing = {.index = index};
  index_files(&indexing, folder);
  index_live_slots(&indexing);
  index->ids = index->steps = index->times = RANGE_EMPTY;
  index->op_count = 0;
  LIST_EACH (chunk, index->chunks) {
    if (!chunk->op_count)
      continue;
    range_include(&index->ids, chunk->ids.first), range_include(&index->ids, chunk->ids.last);
    range_include(&index->steps, chunk->steps.first);
    range_include(&index->steps, chunk->steps.last);
    range_include(&index->times, chunk->times.first);
    range_include(&index->times, chunk->times.last);
    index->op_count += chunk->op_count;
  }
}

void op_index_free(struct op_index *index) {
  LIST_EACH (file, index->files) {
    free(file->path);
  }
  free(index->files.items);
  free(index->chunks.items);
  free(index->live.bytes);
  *index = (struct op_index){0};
}

static void visit_frame(const struct chunk_header *header, const uint8_t *records,
                        struct frame_place extent, void *visitor) {
  (void)extent;
  events_visit(header, records, *(struct event_visitor *)visitor);
}

void op_index_visit_chunk(const struct indexed_chunk *chunk, struct event_visitor visitor) {
  if (chunk->slot)
    events_visit(&chunk->slot->chunk, chunk->slot->records, visitor);
  else
    chunks_read_part(chunk->path, chunk->extent, visit_frame, &visitor);
}

static void visit_ids(const struct op_index *index, struct range ids,
                      struct event_visitor visitor) {
  LIST_EACH (chunk, index->chunks) {
    if (chunk->ids.first <= ids.last && chunk->ids.last >= ids.first)
      op_index_visit_chunk(chunk, visitor);
  }
}

struct step_search {
  uint64_t least, step;
  struct range ids;
};

static void note_op_of_step(const struct traced_op *op, void *context) {
  struct step_search *search = context;
  if (op->step < search->least || op->step > search->step)
    return;
  if (op->step < search->step) {
    search->step = op->step;
    search->ids = RANGE_EMPTY;
  }
  range_include(&search->ids, op->id);
}

struct range op_index_find_step(const struct op_index *index, uint64_t *step) {
  struct step_search search = {*step, UINT64_MAX, RANGE_EMPTY};
  LIST_EACH (chunk, index->chunks) {
    if (chunk->op_count && chunk->steps.last >= *step && chunk->steps.first <= search.step)
      op_index_visit_chunk(chunk, (struct event_visitor){note_op_of_step, .context = &search});
  }
  *step = search.step;
  return search.ids;
}

void op_list_add(struct op_list *list, const struct traced_op *op) {
  size_t count = (size_t)op->input_count + op->output_count;
  if ((list->is_cut |= list->tensor_count + count >= LIST_MAX_TENSORS))
    return;
  list->tensor_count += count + 1;
  struct traced_op *copy = LIST_ADD(list->ops);
  *copy = *op;
  copy->tensors = duplicate(op->tensors, count * sizeof *op->tensors);
}

static int compare_ids(const void *a, const void *b) {
  return COMPARE(((const struct traced_op *)a)->id, ((const struct traced_op *)b)->id);
}

struct traced_op *op_list_find(const struct op_list *list, uint64_t id) {
  struct traced_op key = {.id = id};
  return list->ops.count ? bsearch(&key, list->ops.items, list->ops.count, sizeof key, compare_ids)
                         : NULL;
}

struct loading {
  struct op_list *list;
  struct range ids;
  bool has_remarks; /* events about an op, which may come before it */
};

static void load_op(const struct traced_op *op, void *context) {
  struct loading *loading = context;
  if (range_holds(loading->ids, op->id))
    op_list_add(loading->list, op);
}

static void load_verdict(const struct traced_verdict *verdict, void *context) {
  struct traced_op *op = op_list_find(((struct loading *)context)->list, verdict->op_id);
  if (op)
    op_take_verdict(op, verdict);
}

static void load_values(const struct values_event *event, void *context) {
  struct traced_op *op = op_list_find(((struct loading *)context)->list, event->key.op_id);
  if (!op || event->key.slot >= (event->key.is_input ? op->input_count : op->output_count))
    return;
  struct traced_tensor *tensor =
      (event->key.is_input ? op->tensors : op_outputs(op)) + event->key.slot;
  tensor->label = event->label;
  tensor->is_dumped = event->is_dumped;
  tensor->has_fingerprint = event->has_fingerprint;
  tensor->fingerprint = event->fingerprint;
}

static void spot_verdict(const struct traced_verdict *verdict, void *context) {
  (void)verdict;
  ((struct loading *)context)->has_remarks = true;
}

static void spot_values(const struct values_event *event, void *context) {
  (void)event;
  ((struct loading *)context)->has_remarks = true;
}

/* Only a damaged trace repeats an id, but every reader takes an id to mean one op. */
static void drop_repeats(struct op_list *list) {
  size_t kept = 0;
  LIST_EACH (op, list->ops) {
    if (kept && list->ops.items[kept - 1].id == op->id)
      free(op->tensors);
    else
      list->ops.items[kept++] = *op;
  }
  list->ops.count = kept;
}

void op_list_load(struct op_list *list, const struct op_index *index, struct range ids) {
  struct loading loading = {list, ids, false};
  op_list_free(list);
  visit_ids(index, ids,
            (struct event_visitor){load_op, spot_verdict, &loading, .values = spot_values});
  LIST_SORT(list->ops, compare_ids);
  drop_repeats(list);
  if (loading.has_remarks)
    visit_ids(index, ids,
              (struct event_visitor){NULL, load_verdict, &loading, .values = load_values});
}

void op_list_free(struct op_list *list) {
  LIST_EACH (op, list->ops) {
    free(op->tensors);
  }
  free(list->ops.items);
  *list = (struct op_list){0};
}

/* Returns false if no op is left. */
static bool load_next_block(struct op_cursor *cursor) {
  uint64_t first = UINT64_MAX;
  LIST_EACH (chunk, cursor->index->chunks) {
    if (chunk->op_count && chunk->ids.last >= cursor->next_id && chunk->ids.first < first)
      first = chunk->ids.first;
  }
  first = first > cursor->next_id ? first : cursor->next_id;
  if (first > UINT64_MAX - CURSOR_BLOCK_IDS)
    return false;
  for (uint64_t count = CURSOR_BLOCK_IDS;
       count == CURSOR_BLOCK_IDS || (count && cursor->block.is_cut); count /= 8) {
    op_list_load(&cursor->block, cursor->index, (struct range){first, first + count - 1});
    cursor->next_id = first + count;
  }
  cursor->position = 0;
  return true;
}

static void note_next_id(const struct traced_op *op, void *context) {
  struct range *later = context;
  if (op->id >= later->first && op->id < later->last)
    later->last = op->id;
}

const struct traced_op *op_cursor_peek(struct op_cursor *cursor) {
  while (cursor->position == cursor->block.ops.count) {
    if (!load_next_block(cursor))
      return NULL;
    if (cursor->block.ops.count)
      break;
    /* A chunk may span a wide gap in the ids. */
    struct range later = {cursor->next_id, UINT64_MAX};
    LIST_EACH (chunk, cursor->index->chunks) {
      if (chunk->op_count && chunk->ids.last >= later.first && chunk->ids.first < later.last)
        op_index_visit_chunk(chunk, (struct event_visitor){note_next_id, .context = &later});
    }
    cursor->next_id = later.last;
  }
  return &cursor->block.ops.items[cursor->position];
}
