#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/recording.h"
#include "agent/blame/blame.h"
#include "agent/events/late.h"
#include "agent/events/replay.h"
#include "agent/tensor/storages.h"
#include "agent/trace/window.h"
#include "agent/trace/writer.h"
#include "common/base/log.h"

/* A program that searches for its batch size runs out again and again. */
#define MAX_SHORTAGES 16

void agent_allocate(const struct agent_storage *storage, enum device_type device, uint32_t index) {
  lifecycle_start();
  if (replay_is_running && device == DEVICE_CPU)
    replay_count_memory((int64_t)storage->bytes);
  if (window_is_open())
    write_allocate(device_code(device, index), storage->bytes);
}

void agent_resize(const struct agent_storage *storage, uint64_t old_bytes, enum device_type device,
                  uint32_t index) {
  if (!window_is_open())
    return;
  struct storage_facts facts = storages_get(storage);
  write_free(device_code(device, index), old_bytes, facts.producer, facts.producer_slot);
  write_allocate(device_code(device, index), storage->bytes);
}

void agent_forget(const struct agent_storage *storage) {
  storages_remove(storage);
  blame_forget(storage);
  if (atomic_load_explicit(&late_last_host, memory_order_relaxed))
    late_forget(storage);
}

void agent_free(const struct agent_storage *storage, enum device_type device, uint32_t index) {
  struct storage_facts facts = storages_get(storage);
  agent_forget(storage);
  if (replay_is_running && device == DEVICE_CPU)
    replay_count_memory(-(int64_t)storage->bytes);
  if (window_is_open())
    write_free(device_code(device, index), storage->bytes, facts.producer, facts.producer_slot);
}

void agent_out_of_memory(agent_name op, agent_site site, uint64_t bytes, enum device_type device,
                         uint32_t index) {
  static atomic_uint count;
  lifecycle_start();
  struct shortage_record record = {
      process_totals->steps, last_op_id(), bytes, op, site, device, index};
  if (count >= MAX_SHORTAGES || replay_is_running)
    return;
  if (!count++)
    log_message(LOG_INFO, "out of memory on the %s; `tfc report` will show the lines that hold it",
                device_type_name(device));
  journal_add_vital(RECORD_SHORTAGE, wire_shortage, &record);
}
