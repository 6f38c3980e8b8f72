/* The trace does not name blocks. A freed one is known by its size and the op that last wrote it,
 * or failing that by its size alone, so totals are exact, but a free may be charged to the op
 * that made another block of the same size. */
#include "report/profile/heap.h"

#include "common/base/memo.h"
#include "common/values/npy.h"

#include <stdlib.h>
#include <string.h>

#define MAX_BLOCKS 2000000
#define MAX_PLACES 100000
#define WRITER_SLOTS (1 << 16)
#define MAX_PENDING 4096
#define ESTIMATE_MAX_OPS 100000
#define NONE 0

struct usage {
  uint64_t bytes, tensors, example_op, example_bytes;
};

/* Its usage at the peak is saved only when it first changes afterwards, which keeps a peak O(1). */
struct share {
  struct usage now, at_peak;
  uint64_t peak_count;
};

struct block {
  uint64_t bytes, writer;
  uint32_t place, device;
  uint32_t size_class, older, newer; /* among the live ones of its size and device */
};

struct ledger {
  LIST(struct block) blocks; /* 0 is none */
  uint32_t free_blocks;
  struct key_map sizes, place_keys;
  LIST(uint32_t) newest_of_size;
  LIST(struct op_place) places;
  uint32_t by_writer[WRITER_SLOTS]; /* a hint, which may be stale */
  LIST(struct timed_event) pending; /* allocations that wait for their thread's next op */
  struct timed_event last_op;
  bool has_seen_shortage;
};

static void set_times(struct heap *heap, struct range times) {
  heap->times = times;
  heap->points_per_ns =
      times.first <= times.last ? HEAP_POINTS / ((double)(times.last - times.first) + 1) : 0;
}

void heap_start(struct heap *heap, const struct process *process, const struct op_index *index) {
  *heap = (struct heap){.ledger = allocate(sizeof *heap->ledger)};
  set_times(heap, index->times);
  heap->is_partial = process->totals.ops_dropped || process->info.first_step;
  if (process->shortages.count)
    heap->shortage = &process->shortages.items[process->shortages.count - 1];
  (void)LIST_ADD(heap->ledger->blocks);
}

static struct heap_device *device_of(struct heap *heap, uint32_t code) {
  for (size_t i = 0; i < heap->device_count; i++)
    if (heap->devices[i].code == code)
      return &heap->devices[i];
  if (heap->device_count == HEAP_MAX_DEVICES)
    return NULL;
  heap->devices[heap->device_count].code = code;
  return &heap->devices[heap->device_count++];
}

static struct usage *usage_to_change(struct heap_device *device, uint32_t place) {
  struct share *share =
      place < device->shares.count ? &device->shares.items[place] : LIST_AT(device->shares, place);
  if (share->peak_count != device->peak_count) {
    share->at_peak = share->now;
    share->peak_count = device->peak_count;
  }
  return &share->now;
}

static struct op_place place_of(const struct timed_event *op) {
  return (struct op_place){op->name, op->forward_name, op->site, op->scope, op->phase};
}

/* Call it before `live` changes, and again after it has risen. */
static void note_level(const struct heap *heap, struct heap_device *device, uint64_t time_ns) {
  double position =
      time_ns > heap->times.first ? (double)(time_ns - heap->times.first) * heap->points_per_ns : 0;
  size_t point = position < HEAP_POINTS ? (size_t)position : HEAP_POINTS - 1;
  for (; device->point < point; device->point++)
    device->series[device->point + 1] = device->live;
  if (device->live > device->series[device->point])
    device->series[device->point] = device->live;
}

static uint32_t *writer_slot(struct ledger *ledger, uint64_t writer, uint64_t bytes) {
  return &ledger->by_writer[hash_combine(writer, bytes) % WRITER_SLOTS];
}

static void add_block(struct heap *heap, const struct timed_event *memory,
                      const struct timed_event *op) {
  struct ledger *ledger = heap->ledger;
  struct heap_device *device = device_of(heap, memory->device);
  size_t place = key_map_add(&ledger->place_keys, op_place_key(place_of(op)), MAX_PLACES);
  size_t size_class =
      key_map_add(&ledger->sizes, hash_combine(memory->bytes, memory->device), MAX_BLOCKS);
  if (!device || size_class == KEY_ABSENT ||
      (!ledger->free_blocks && ledger->blocks.count == MAX_BLOCKS))
    return;
  place = place == KEY_ABSENT ? 0 : place;
  if (place == ledger->places.count)
    *LIST_ADD(ledger->places) = place_of(op);
  if (size_class == ledger->newest_of_size.count)
    (void)LIST_ADD(ledger->newest_of_size);
  uint32_t number = ledger->free_blocks, *newest = &ledger->newest_of_size.items[size_class];
  if (number)
    ledger->free_blocks = ledger->blocks.items[number].older;
  else {
    number = ledger->blocks.count;
    (void)LIST_ADD(ledger->blocks);
  }
  ledger->blocks.items[number] =
      (struct block){memory->bytes, op->id, place, memory->device, size_class, *newest, NONE};
  ledger->blocks.items[*newest].newer = number;
  *newest = *writer_slot(ledger, op->id, memory->bytes) = number;

  struct usage *usage = usage_to_change(device, place);
  usage->bytes += memory->bytes;
  usage->tensors++;
  if (memory->bytes >= usage->example_bytes || usage->tensors == 1) {
    usage->example_op = op->id;
    usage->example_bytes = memory->bytes;
  }
  note_level(heap, device, memory->time_ns);
  device->live += memory->bytes;
  note_level(heap, device, memory->time_ns);
  if (device->live > device->peak.bytes) {
    device->peak.bytes = device->live;
    device->peak.place = place_of(op);
    device->peak.step = op->step;
    device->peak.op_id = op->id;
    device->peak_count++;
  }
}

static uint32_t find_written(struct ledger *ledger, uint64_t writer, uint64_t bytes) {
  uint32_t number = *writer_slot(ledger, writer, bytes);
  const struct block *block = &ledger->blocks.items[number];
  return writer && block->writer == writer && block->bytes == bytes ? number : NONE;
}

/* Scratch memory may come and go before its op has ended. */
static bool cancel_pending(struct ledger *ledger, const struct timed_event *memory) {
  for (size_t i = ledger->pending.count; i-- > 0 && !memory->producer;) {
    const struct timed_event *pending = &ledger->pending.items[i];
    if (pending->bytes == memory->bytes && pending->device == memory->device) {
      ledger->pending.items[i] = ledger->pending.items[--ledger->pending.count];
      return true;
    }
  }
  return false;
}

static void remove_block(struct heap *heap, const struct timed_event *memory) {
  struct ledger *ledger = heap->ledger;
  uint32_t number = find_written(ledger, memory->producer, memory->bytes);
  if (!number || ledger->blocks.items[number].device != memory->device) {
    size_t size_class = key_map_find(&ledger->sizes, hash_combine(memory->bytes, memory->device));
    number =
        size_class < ledger->newest_of_size.count ? ledger->newest_of_size.items[size_class] : NONE;
    if (cancel_pending(ledger, memory) || !number)
      return;
  }
  struct block *blocks = ledger->blocks.items, *block = &blocks[number];
  struct heap_device *device = device_of(heap, block->device);
  struct usage *usage = usage_to_change(device, block->place);
  usage->bytes -= block->bytes;
  usage->tensors--;
  note_level(heap, device, memory->time_ns);
  device->live -= block->bytes;
  blocks[block->older].newer = block->newer;
  *(block->newer ? &blocks[block->newer].older : &ledger->newest_of_size.items[block->size_class]) =
      block->older;
  *block = (struct block){.older = ledger->free_blocks};
  ledger->free_blocks = number;
}

static int compare_holders(const void *a, const void *b) {
  return COMPARE(((const struct holder *)b)->bytes, ((const struct holder *)a)->bytes);
}

static void list_holders(const struct heap *heap, const struct heap_device *device, bool at_peak,
                         struct holding *holding) {
  LIST(struct holder) holders = {0};
  for (size_t place = 0; place < device->shares.count; place++) {
    const struct share *share = &device->shares.items[place];
    struct usage usage =
        at_peak && share->peak_count == device->peak_count ? share->at_peak : share->now;
    if (usage.bytes)
      *LIST_ADD(holders) = (struct holder){heap->ledger->places.items[place], usage.bytes,
                                           usage.tensors, usage.example_op, usage.example_bytes};
  }
  LIST_SORT(holders, compare_holders);
  holding->holder_count = holders.count < HEAP_MAX_HOLDERS ? holders.count : HEAP_MAX_HOLDERS;
  for (size_t i = 0; i < holding->holder_count; i++)
    holding->holders[i] = holders.items[i];
  free(holders.items);
}

static void note_shortage(struct heap *heap) {
  const struct shortage_record *shortage = heap->shortage;
  const struct heap_device *device =
      device_of(heap, shortage->device_index << 2 | shortage->device);
  heap->ledger->has_seen_shortage = true;
  heap->at_shortage = (struct holding){device ? device->live : 0, shortage->step, shortage->op_id,
                                       .place = {.name = shortage->op, .site = shortage->site}};
  if (device)
    list_holders(heap, device, false, &heap->at_shortage);
}

static void take_op(struct heap *heap, const struct timed_event *op) {
  struct ledger *ledger = heap->ledger;
  size_t kept = 0, count = ledger->pending.count;
  for (size_t i = 0; i < count; i++)
    if (ledger->pending.items[i].thread == op->thread || count == MAX_PENDING)
      add_block(heap, &ledger->pending.items[i], op);
    else
      ledger->pending.items[kept++] = ledger->pending.items[i];
  ledger->pending.count = kept;
  /* An op that writes and allocates nothing has worked in place. */
  uint32_t number =
      kept == count && op->writes ? find_written(ledger, op->producer, op->bytes) : NONE;
  if (number)
    ledger->blocks.items[*writer_slot(ledger, op->id, op->bytes) = number].writer = op->id;
  ledger->last_op = *op;
  if (heap->shortage && !ledger->has_seen_shortage && op->id >= heap->shortage->op_id)
    note_shortage(heap);
}

void heap_take(struct heap *heap, const struct timed_event *event) {
  struct ledger *ledger = heap->ledger;
  if (event->kind == TIMED_OP) {
    take_op(heap, event);
  } else if (event->kind == TIMED_FREE) {
    remove_block(heap, event);
  } else if (event->kind == TIMED_ALLOCATE) {
    if (ledger->pending.count == MAX_PENDING)
      take_op(heap, &ledger->last_op);
    *LIST_ADD(ledger->pending) = *event;
  }
}

static uint64_t bytes_of(const struct traced_tensor *tensor) {
  return shape_elements(tensor->shape, tensor->rank) * dtype_info(tensor->dtype)->size;
}

static void pretend(struct heap *heap, enum timed_event_kind kind, const struct traced_op *op,
                    const struct traced_tensor *tensor, uint64_t producer) {
  heap_take(heap, &(struct timed_event){.kind = kind,
                                        .time_ns = op->start_ns,
                                        .bytes = bytes_of(tensor),
                                        .producer = producer,
                                        .device = tensor->device_index << 2 | tensor->device});
}

static uint64_t key_of(uint64_t op_id, uint32_t slot) {
  return hash_combine(op_id, slot);
}

/* Each output lives until its last reader. What the step reads and does not make is there
 * throughout. */
static void estimate_from(struct heap *heap, const struct op_list *list) {
  struct key_map read = {0}, seen = {0};
  LIST(uint64_t) last_reader = {0};
  LIST_EACH (op, list->ops) {
    for (const struct traced_tensor *input = op->tensors; input < op_outputs(op); input++) {
      uint64_t key = key_of(input->producer, input->producer_slot);
      size_t before = read.count, index = key_map_add(&read, key, SIZE_MAX);
      *LIST_AT(last_reader, index) = op->id;
      if (index == before && input->producer && !op_list_find(list, input->producer)) {
        pretend(heap, TIMED_ALLOCATE, list->ops.items, input, 0);
        take_op(heap, &(struct timed_event){.id = input->producer,
                                            .step = op->step,
                                            .site = op->site,
                                            .scope = op->scope,
                                            .phase = PHASE_INPUT});
      }
    }
  }
  LIST_EACH (op, list->ops) {
    for (const struct traced_tensor *output = op_outputs(op);
         output < op_outputs(op) + op->output_count; output++)
      if (!output->is_alias && !output->is_state)
        pretend(heap, TIMED_ALLOCATE, op, output, 0);
    take_op(heap, &(struct timed_event){.id = op->id,
                                        .step = op->step,
                                        .name = op->name,
                                        .forward_name = op->forward_name,
                                        .site = op->site,
                                        .scope = op->scope,
                                        .phase = op->phase});
    for (uint32_t i = 0; i < op->input_count + op->output_count; i++) {
      bool is_input = i < op->input_count;
      const struct traced_op *writer = is_input ? op_list_find(list, op->tensors[i].producer) : op;
      uint32_t slot = is_input ? op->tensors[i].producer_slot : i - op->input_count;
      if (!writer || slot >= writer->output_count || op_outputs(writer)[slot].is_alias ||
          op_outputs(writer)[slot].is_state)
        continue;
      size_t index = key_map_find(&read, key_of(writer->id, slot)), freed = seen.count;
      bool is_last = index >= last_reader.count || last_reader.items[index] == op->id;
      if (is_last && key_map_add(&seen, key_of(writer->id, slot), SIZE_MAX) == freed)
        pretend(heap, TIMED_FREE, op, &op_outputs(writer)[slot], writer->id);
    }
  }
  key_map_free(&read);
  key_map_free(&seen);
  free(last_reader.items);
}

static void estimate(struct heap *heap, const struct op_index *index, uint64_t step) {
  struct op_list list = {0};
  struct range ids = op_index_find_step(index, &step);
  if (ids.first > ids.last)
    return;
  ids.first = ids.last - ids.first >= ESTIMATE_MAX_OPS ? ids.last - ESTIMATE_MAX_OPS : ids.first;
  op_list_load(&list, index, ids);
  heap->is_estimate = true;
  heap->is_partial = heap->ledger->has_seen_shortage = false;
  heap->device_count = 0;
  heap->times = RANGE_EMPTY;
  LIST_EACH (op, list.ops) {
    range_include(&heap->times, op->start_ns);
  }
  set_times(heap, heap->times);
  estimate_from(heap, &list);
  op_list_free(&list);
}

void heap_finish(struct heap *heap, const struct op_index *index, uint64_t step) {
  struct ledger *ledger = heap->ledger;
  if (ledger->blocks.count == 1)
    estimate(heap, index, heap->shortage ? heap->shortage->step : step);
  if (heap->shortage && !ledger->has_seen_shortage)
    note_shortage(heap);
  for (struct heap_device *device = heap->devices; device < heap->devices + heap->device_count;
       device++) {
    note_level(heap, device, heap->times.last);
    list_holders(heap, device, true, &device->peak);
    free(device->shares.items);
  }
  key_map_free(&ledger->sizes);
  key_map_free(&ledger->place_keys);
  free(ledger->blocks.items);
  free(ledger->newest_of_size.items);
  free(ledger->places.items);
  free(ledger->pending.items);
  free(ledger);
}

const struct heap_device *heap_main_device(const struct heap *heap) {
  const struct heap_device *best = NULL;
  for (const struct heap_device *device = heap->devices;
       device < heap->devices + heap->device_count; device++)
    if (device->peak.bytes &&
        (!best ||
         (!best->code != !device->code ? device->code : device->peak.bytes > best->peak.bytes)))
      best = device;
  return best;
}
