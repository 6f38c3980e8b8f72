/* The scan on a GPU. It runs behind an op on the op's stream, so the operands are still there.
 *
 * The blocks of a tensor find its largest magnitude with integer arithmetic, and the last to finish
 * writes the verdict to host memory. If that magnitude is not finite, the same block goes on to
 * gather all that blame will ask for. */
#include "agent/device/cuda/scan_job.h"

#include <stddef.h>

#define INLINED static __device__ __forceinline__
#define OUTLINED static __device__ __noinline__

typedef unsigned long long bits_t;

/* A block's share of one tensor. */
struct share {
  uint32_t block, blocks;
};

#define EACH_SHARED(i, count, part)                                                                \
  for (uint64_t i = (uint64_t)(part).block * SCAN_THREADS + threadIdx.x; i < (count);              \
       i += (uint64_t)(part).blocks * SCAN_THREADS)

INLINED bits_t load_number(const char *at, uint32_t size) {
  return size == 2   ? *(const uint16_t *)at
         : size == 4 ? *(const uint32_t *)at
         : size == 8 ? *(const bits_t *)at
                     : *(const uint8_t *)at;
}

INLINED void store_number(char *at, uint32_t size, bits_t bits) {
  if (size == 2)
    *(uint16_t *)at = (uint16_t)bits;
  else if (size == 4)
    *(uint32_t *)at = (uint32_t)bits;
  else if (size == 8)
    *(bits_t *)at = bits;
  else
    *(uint8_t *)at = (uint8_t)bits;
}

INLINED const char *address_of(const scan_layout &layout, uint64_t position) {
  if (layout.is_row_major)
    return layout.data + position * layout.size;
  const char *at = layout.data;
#pragma unroll 1
  for (uint32_t axis = 0; position; position /= layout.axis[axis++].length)
    at += (int64_t)(position % layout.axis[axis].length) * layout.axis[axis].stride;
  return at;
}

INLINED result_slot *slot_at(const scan_memory &memory, uint32_t number) {
  return &memory.slots[number % SCAN_SLOTS];
}

/* Host memory is slow to read, so the block takes a copy. It lasts until the next call. */
OUTLINED const scan_layout &fetch_layout(const result_slot *slot) {
  __shared__ scan_layout layout;
  const uint32_t head_words = offsetof(scan_layout, axis) / sizeof(uint32_t);
  const volatile uint32_t *from = (const volatile uint32_t *)&slot->layout;
  __syncthreads();
  if (threadIdx.x < head_words)
    ((uint32_t *)&layout)[threadIdx.x] = from[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < layout.axes * sizeof *layout.axis / sizeof(uint32_t))
    ((uint32_t *)&layout)[head_words + threadIdx.x] = from[head_words + threadIdx.x];
  __syncthreads();
  return layout;
}

/* Call from one thread of each block. True in the last, which then sees what the others wrote. */
INLINED bool arrives_last(scan_scratch *scratch, share part) {
  __threadfence();
  if (atomicAdd(&scratch->arrived, 1u) != part.blocks - 1)
    return false;
  atomicExch(&scratch->arrived, 0u);
  __threadfence();
  return true;
}

/* ---- The largest magnitude ---- */

INLINED uint32_t larger(uint32_t a, uint32_t b) {
  return a > b ? a : b;
}

INLINED uint32_t key_at(const char *at, uint32_t size) {
  return (uint32_t)(load_number(at, size) << (64 - 8 * size) >> 32) << 1;
}

/* The bits of a neighbour may trail a narrow number's own, where they change no order that counts.
 */
template <int SIZE> INLINED uint32_t key_of_word(uint32_t word) {
  uint32_t key = word << 1;
  for (int shift = 8 * SIZE; shift < 32; shift += 8 * SIZE)
    key = larger(key, word << shift << 1);
  return key;
}

template <int SIZE> INLINED uint32_t key_of_vector(uint4 vector) {
  uint32_t key = larger(key_of_word<SIZE>(vector.y), key_of_word<SIZE>(vector.w));
  return SIZE == 8 ? key
                   : larger(key, larger(key_of_word<SIZE>(vector.x), key_of_word<SIZE>(vector.z)));
}

/* Adjacent numbers as some before the first whole vector, the vectors, and the rest. */
struct run {
  uint64_t head, vectors, tail_start;
};

INLINED run run_of(const char *data, uint64_t count, uint32_t size) {
  uint64_t head = (0 - (uintptr_t)data) % SCAN_VECTOR_BYTES / size;
  head = head < count ? head : count;
  uint64_t vectors = (count - head) * size / SCAN_VECTOR_BYTES;
  return {head, vectors, head + vectors * (SCAN_VECTOR_BYTES / size)};
}

template <int SIZE, class Locate>
INLINED uint32_t largest_of_vectors(uint64_t count, share part, Locate locate) {
  const uint64_t tile = SCAN_THREADS * SCAN_LOADS_IN_FLIGHT;
  uint32_t key = 0;
  for (uint64_t first = part.block * tile + threadIdx.x; first < count;
       first += part.blocks * tile) {
    uint4 loaded[SCAN_LOADS_IN_FLIGHT];
#pragma unroll
    for (int load = 0; load < SCAN_LOADS_IN_FLIGHT; load++) {
      uint64_t i = first + load * SCAN_THREADS;
      loaded[load] = i < count ? __ldg(locate(i)) : uint4{0, 0, 0, 0};
    }
#pragma unroll
    for (int load = 0; load < SCAN_LOADS_IN_FLIGHT; load++)
      key = larger(key, key_of_vector<SIZE>(loaded[load]));
  }
  return key;
}

template <int SIZE>
INLINED uint32_t largest_adjacent(const char *data, uint64_t count, share part) {
  run parts = run_of(data, count, SIZE);
  const uint4 *vectors = (const uint4 *)(data + parts.head * SIZE);
  uint32_t key =
      largest_of_vectors<SIZE>(parts.vectors, part, [=](uint64_t i) { return vectors + i; });
  if (part.block == 0 && threadIdx.x < parts.head)
    key = larger(key, key_at(data + threadIdx.x * SIZE, SIZE));
  if (part.block == 0 && parts.tail_start + threadIdx.x < count)
    key = larger(key, key_at(data + (parts.tail_start + threadIdx.x) * SIZE, SIZE));
  return key;
}

template <int SIZE>
INLINED uint32_t largest_key(const scan_item &item, const result_slot *slot, share part) {
  if (item.method == SCAN_DENSE)
    return largest_adjacent<SIZE>(item.data, item.count, part);
  if (item.method == SCAN_ROWS)
    return largest_of_vectors<SIZE>(item.count * SIZE / SCAN_VECTOR_BYTES, part, [=](uint64_t i) {
      uint32_t row = (uint32_t)i / item.row_vectors, column = (uint32_t)i % item.row_vectors;
      return (const uint4 *)item.data + (uint64_t)row * item.pitch_vectors + column;
    });
  const scan_layout &layout = fetch_layout(slot);
  uint32_t key = 0;
  EACH_SHARED (i, layout.count, part)
    key = larger(key, key_at(address_of(layout, i), SIZE));
  return key;
}

INLINED void deliver(result_slot *slot, scan_outcome outcome, uint32_t key) {
  *(volatile bits_t *)&slot->result = (bits_t)outcome << 32 | key;
}

/* True in the one block that must examine the tensor. */
INLINED bool glance(const scan_memory &memory, const scan_item &item, share part) {
  __shared__ uint32_t of_block, goes_on;
  result_slot *slot = slot_at(memory, item.slot);
  if (threadIdx.x == 0)
    of_block = goes_on = 0;
  uint32_t key = item.size == 2   ? largest_key<2>(item, slot, part)
                 : item.size == 4 ? largest_key<4>(item, slot, part)
                 : item.size == 8 ? largest_key<8>(item, slot, part)
                                  : largest_key<1>(item, slot, part);
  __syncthreads();
  atomicMax(&of_block, key);
  __syncthreads();
  if (threadIdx.x == 0) {
    scan_scratch *scratch = &memory.scratch[item.slot % SCAN_SLOTS];
    bool is_last = part.blocks == 1;
    key = of_block;
    if (!is_last) {
      atomicMax(&scratch->largest_key, key);
      if ((is_last = arrives_last(scratch, part)))
        key = atomicExch(&scratch->largest_key, 0u);
    }
    if (is_last && key < item.first_bad_key)
      deliver(slot, SCAN_FINITE, key);
    goes_on = is_last && key >= item.first_bad_key;
  }
  __syncthreads();
  return goes_on;
}

/* ---- Examining ---- */

struct counter {
  bits_t sign, first_bad;
  bool has_inf;
  bits_t tallies[TALLY_COUNT];
};

INLINED void count_number(counter &own, bits_t bits, uint64_t position) {
  bits_t magnitude = bits & ~own.sign, *tallies = own.tallies;
  if (magnitude < own.first_bad && bits != own.first_bad) {
    tallies[TALLY_ZERO] += !magnitude;
    tallies[TALLY_NEGATIVE] += magnitude && magnitude != bits;
    if (magnitude > tallies[TALLY_FINITE_MAX])
      tallies[TALLY_FINITE_MAX] = magnitude;
    return;
  }
  int found = !own.has_inf || magnitude > own.first_bad ? SCAN_NAN
              : magnitude == bits                       ? SCAN_POS_INF
                                                        : SCAN_NEG_INF;
#pragma unroll
  for (int kind = 0; kind < SCAN_CLASSES; kind++) {
    tallies[kind] += kind == found;
    if (kind == found && ~position > tallies[TALLY_FIRST + kind])
      tallies[TALLY_FIRST + kind] = ~position;
  }
}

INLINED void count_word(counter &own, bits_t word, uint64_t position, uint32_t size) {
  bits_t mask = own.sign | (own.sign - 1);
#pragma unroll 1
  for (uint32_t shift = 0; shift < 64; shift += 8 * size)
    count_number(own, word >> shift & mask, position++);
}

INLINED void merge_tally(bits_t *into, int tally, bits_t value) {
  if (value && tally < TALLY_FINITE_MAX)
    atomicAdd(into, value);
  else if (value)
    atomicMax(into, value);
}

OUTLINED void count_share(const result_slot *slot, scan_scratch *scratch, share part) {
  __shared__ bits_t of_block[TALLY_COUNT];
  if (threadIdx.x < TALLY_COUNT)
    of_block[threadIdx.x] = 0;
  const scan_layout &layout = fetch_layout(slot);
  const uint32_t size = layout.size, lanes = SCAN_VECTOR_BYTES / size;
  if (!layout.first_bad)
    return;
  counter own = {1ull << (8 * size - 1), layout.first_bad, layout.has_inf != 0, {}};
  run parts = layout.is_row_major ? run_of(layout.data, layout.count, size)
                                  : run{layout.count, 0, layout.count};
  const uint4 *vectors = (const uint4 *)(layout.data + parts.head * size);
  EACH_SHARED (i, parts.vectors, part) {
    uint4 vector = __ldg(vectors + i);
    count_word(own, (bits_t)vector.y << 32 | vector.x, parts.head + i * lanes, size);
    count_word(own, (bits_t)vector.w << 32 | vector.z, parts.head + i * lanes + lanes / 2, size);
  }
  EACH_SHARED (i, parts.head + layout.count - parts.tail_start, part) {
    uint64_t position = i < parts.head ? i : i - parts.head + parts.tail_start;
    count_number(own, load_number(address_of(layout, position), size), position);
  }
#pragma unroll
  for (int tally = 0; tally < TALLY_COUNT; tally++)
    merge_tally(&of_block[tally], tally, own.tallies[tally]);
  __syncthreads();
  if (threadIdx.x < TALLY_COUNT)
    merge_tally(&scratch->tallies[threadIdx.x], threadIdx.x, of_block[threadIdx.x]);
}

/* The number of `operand` that an elementwise op used for `subject` at `position`. */
INLINED bits_t broadcast_number(const scan_layout &subject, const scan_layout &operand,
                                uint64_t position) {
  const char *at = operand.data;
#pragma unroll 1
  for (uint32_t axis = 0; axis < operand.axes; position /= subject.axis[axis++].length)
    if (operand.axis[axis].length != 1)
      at += (int64_t)(position % subject.axis[axis].length) * operand.axis[axis].stride;
  return load_number(at, operand.size);
}

INLINED int64_t take_buffer(const scan_memory &memory, uint64_t bytes) {
#pragma unroll 1
  for (int buffer = bytes <= memory.small_buffer_bytes ? 0 : SCAN_SMALL_BUFFERS;
       bytes && buffer < SCAN_BUFFERS; buffer++) {
    uint32_t returned = *(volatile uint32_t *)&memory.buffers_returned[buffer];
    if (atomicCAS(&memory.buffers_taken[buffer], returned, returned + 1) == returned)
      return buffer;
  }
  return -1;
}

OUTLINED void keep(const result_slot *slot, char *buffer) {
  const scan_layout &layout = fetch_layout(slot);
  if (layout.kept_at == SCAN_NOT_KEPT)
    return;
  for (uint64_t i = threadIdx.x; i < layout.count; i += SCAN_THREADS)
    store_number(buffer + layout.kept_at + i * layout.size, layout.size,
                 load_number(address_of(layout, i), layout.size));
}

/* One thread for each slot. Returns the classes that its tensor holds, with Inf as one. */
INLINED uint32_t hand_over_tallies(result_slot *slot, scan_scratch *scratch, bits_t *firsts) {
  uint32_t classes = 0;
#pragma unroll 1
  for (int tally = 0; tally < TALLY_COUNT; tally++) {
    bits_t value = atomicExch(&scratch->tallies[tally], 0ull);
    slot->tallies[tally] = value;
    if (value && tally < SCAN_CLASSES)
      classes |= tally == SCAN_NAN ? 1 : 2;
    if (firsts && tally >= TALLY_FIRST)
      firsts[tally - TALLY_FIRST] = value;
  }
  return classes;
}

OUTLINED void conclude(scan_memory memory, uint32_t first_slot, uint32_t slot_count) {
  __shared__ bits_t firsts[SCAN_CLASSES];
  __shared__ uint32_t classes[1 + SCAN_MAX_OPERANDS];
  __shared__ int64_t buffer;
  const uint32_t own = threadIdx.x;
  result_slot *subject = slot_at(memory, first_slot), *slot = slot_at(memory, first_slot + own);
  if (own < slot_count)
    classes[own] = hand_over_tallies(slot, &memory.scratch[(first_slot + own) % SCAN_SLOTS],
                                     own ? nullptr : firsts);
  const scan_layout &layout = fetch_layout(subject);
  if (own && own < slot_count && slot->layout.is_gathered)
    for (int kind = 0; kind < SCAN_CLASSES; kind++)
      if (firsts[kind])
        slot->values[kind] = broadcast_number(layout, slot->layout, ~firsts[kind]);
  if (!own) {
    subject->first_value = load_number(layout.data, layout.size);
    uint32_t unexplained = classes[0];
    for (uint32_t operand = 1; operand < slot_count; operand++)
      unexplained &= ~classes[operand];
    subject->buffer = buffer = unexplained ? take_buffer(memory, subject->kept_bytes) : -1;
  }
  __syncthreads();
  for (uint32_t i = 0; buffer >= 0 && i < slot_count; i++)
    keep(slot_at(memory, first_slot + i), memory.buffers + SCAN_BUFFER_OFFSET(memory, buffer));
  __threadfence_system();
  __syncthreads();
  if (!own)
    deliver(subject, SCAN_EXAMINED, 0);
}

OUTLINED void examine(scan_memory memory, uint32_t first_slot, uint32_t slot_count, share part) {
  __shared__ uint32_t is_last;
  for (uint32_t i = first_slot; i != first_slot + slot_count; i++)
    count_share(slot_at(memory, i), &memory.scratch[i % SCAN_SLOTS], part);
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0)
    is_last = arrives_last(&memory.scratch[first_slot % SCAN_SLOTS], part);
  __syncthreads();
  if (is_last)
    conclude(memory, first_slot, slot_count);
}

template <class Job> INLINED void scan(const Job &job) {
  uint32_t number = 0, first_block = 0;
  while (job.items[number].end_block <= blockIdx.x)
    first_block = job.items[number++].end_block;
  scan_item item = job.items[number];
  if (job.memory.graph_switch) {
    uint32_t setting = *job.memory.graph_switch;
    if (!setting)
      return;
    item.slot += setting - 1;
  }
  share part = {blockIdx.x - first_block, item.end_block - first_block};
  if (item.method != SCAN_THOROUGH) {
    if (!glance(job.memory, item, part))
      return;
    part = {0, 1};
  }
  examine(job.memory, item.slot, 1 + item.operand_count, part);
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 4)
    tfc_agent_scan_few(const scan_few job) {
  scan(job);
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 4)
    tfc_agent_scan_many(const scan_many job) {
  scan(job);
}
