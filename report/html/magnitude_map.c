#include "report/html/magnitude_map.h"

#include "common/base/memo.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COLUMNS 160
#define MAX_ROWS 5000
#define ROWS_OF_A_PHASE 24

struct map_row {
  struct op_place place;
  uint64_t first_op;
  float most;
  char *name;
  float cells[MAX_COLUMNS]; /* -1 if not measured */
};

void magnitude_map_start(struct magnitude_map *map, struct range steps,
                         const struct finding *finding) {
  uint64_t span = steps.first <= steps.last ? steps.last - steps.first : 0;
  *map = (struct magnitude_map){steps.first, .width = span / MAX_COLUMNS + 1};
  map->first_fault = finding ? finding->op_id : UINT64_MAX;
  map->columns = span / map->width + 1;
}

/* NaN beats Inf, which beats any number. */
static void raise_cell(float *cell, float value) {
  *cell = isnan(*cell) || *cell > value ? *cell : value;
}

void magnitude_map_take(struct magnitude_map *map, const struct magnitude *sample) {
  const struct op_place *place = &sample->place;
  uint64_t key = hash_combine(place->phase + 1,
                              (uint64_t)place->scope << 32 | (place->scope ? 0 : place->site));
  size_t index = key_map_add(&map->keys, key, MAX_ROWS);
  uint64_t column = (sample->step - map->first_step) / map->width;
  unsigned classes = sample->op_id >= map->first_fault ? sample->classes : 0;
  if (index == map->rows.count) {
    struct map_row *row = LIST_ADD(map->rows);
    *row = (struct map_row){*place, .first_op = sample->op_id};
    for (size_t i = 0; i < MAX_COLUMNS; i++)
      row->cells[i] = -1;
  }
  if (index != KEY_ABSENT && column < map->columns)
    raise_cell(&map->rows.items[index].cells[column], classes & VALUE_NAN ? NAN
                                                      : classes           ? INFINITY
                                                                          : sample->absmax);
}

static int compare_order(const void *left, const void *right) {
  const struct map_row *a = left, *b = right;
  return a->place.phase != b->place.phase ? COMPARE(a->place.phase, b->place.phase)
                                          : COMPARE(a->first_op, b->first_op);
}

static int compare_sizes(const void *left, const void *right) {
  const struct map_row *a = left, *b = right;
  return a->most != b->most ? COMPARE(b->most, a->most) : compare_order(a, b);
}

/* Stacks that end on one line make one row. Rows that ran only once, in setting up, make none. */
static void merge_rows(struct magnitude_map *map, struct process *process) {
  struct key_map names = {0};
  size_t kept = 0;
  LIST_SORT(map->rows, compare_order);
  LIST_EACH (row, map->rows) {
    const char *name =
        row->place.scope ? process_name(process, row->place.scope)
                         : TEXT_OF(text_add_place, process_source(process, row->place.site), NULL);
    size_t index = key_map_add(
        &names, hash_combine(hash_bytes(name, strlen(name)), row->place.phase), SIZE_MAX);
    if (index == kept) {
      map->rows.items[kept] = *row;
      map->rows.items[kept++].name = duplicate_string(name);
    }
    for (size_t column = 0; column < map->columns; column++)
      raise_cell(&map->rows.items[index].cells[column], row->cells[column]);
  }
  map->rows.count = 0;
  for (struct map_row *row = map->rows.items; kept--; row++) {
    size_t measured = 0;
    for (size_t column = 0; column < map->columns; column++) {
      measured += !(row->cells[column] < 0) + !isfinite(row->cells[column]);
      row->most = isfinite(row->cells[column]) ? fmaxf(row->most, row->cells[column]) : row->most;
    }
    if (measured > 1 || map->columns <= 2)
      map->rows.items[map->rows.count++] = *row;
    else
      free(row->name);
  }
  key_map_free(&names);
}

static size_t keep_largest_rows(struct magnitude_map *map) {
  size_t counts[PHASE_COUNT] = {0}, kept = 0, total = map->rows.count;
  LIST_SORT(map->rows, compare_sizes);
  LIST_EACH (row, map->rows) {
    if (counts[row->place.phase]++ < ROWS_OF_A_PHASE)
      map->rows.items[kept++] = *row;
    else
      free(row->name);
  }
  map->rows.count = kept;
  LIST_SORT(map->rows, compare_order);
  return total - kept;
}

void magnitude_map_write(struct magnitude_map *map, struct json *json, struct process *process) {
  merge_rows(map, process);
  json_open(json, "magnitudes", '{');
  json_count(json, "left_out", keep_largest_rows(map));
  json_count(json, "first_step", map->first_step);
  json_count(json, "width", map->width);
  json_open(json, "rows", '[');
  LIST_EACH (row, map->rows) {
    json_open(json, NULL, '{');
    json_string(json, "name", row->name);
    json_string(json, "phase", phase_name(row->place.phase));
    json_open(json, "cells", '[');
    for (size_t column = 0; column < map->columns; column++)
      if (row->cells[column] < 0)
        json_null(json, NULL);
      else
        json_rounded(json, NULL, row->cells[column]);
    json_close(json, ']');
    json_close(json, '}');
    free(row->name);
  }
  json_close(json, ']');
  json_close(json, '}');
  key_map_free(&map->keys);
  free(map->rows.items);
}
