#include "report/debug/commands/commands.h"

#include "report/debug/arrays/expression.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FEW_ELEMENTS 100

static bool save(struct session *session, const char *path, const struct array *array) {
  struct dense dense = array_to_dense(&session->arena, array);
  struct npy_file npy = {0};
  FILE *file = npy_encode(&npy, &dense) ? fopen(path, "wb") : NULL;
  bool is_written = file && fwrite(npy.header, 1, npy.header_bytes, file) == npy.header_bytes &&
                    fwrite(npy.data, 1, npy.data_bytes, file) == npy.data_bytes;
  is_written &= file && !fclose(file);
  free(npy.widened);
  if (!is_written)
    return SESSION_FAIL(session, path, "cannot write %s: %s", path, strerror(errno));
  say(&session->screen, "  saved to %s (%s)", path,
      TEXT_OF(text_add_size, (double)(npy.header_bytes + npy.data_bytes)));
  return true;
}

static bool show(struct session *session, const struct array *array) {
  struct printing printing = {*array, .shows_all = flag(session, "--all")};
  const char *ranges = flag(session, "--ranges"), *path = flag(session, "--write_path");
  if ((ranges && !printing_take_ranges(&printing, ranges, &session->error)) ||
      (path && !save(session, path, array)))
    return false;
  if (flag(session, "--numeric_summary")) {
    struct dense dense = array_to_dense(&session->arena, array);
    say_summary(&session->screen, &dense);
  }
  /* A summary would scroll out of sight above a long listing. */
  bool lists = !(path || flag(session, "--numeric_summary")) || printing.shows_all || ranges ||
               (!path && array_size(array) <= FEW_ELEMENTS);
  if (lists)
    say_elements(&session->screen, &printing);
  arena_free(&session->printed_arena);
  session->printed = printing;
  session->printed_arena = session->arena;
  session->arena = (struct arena){0};
  session->has_printed = true;
  return true;
}

static void say_title(struct session *session, struct tensor tensor) {
  const char *label = tensor_label(session, tensor);
  say_style(&session->screen, STYLE_BOLD);
  say_part(&session->screen, "%s", tensor_name(session, tensor));
  say_style(&session->screen, STYLE_PLAIN);
  say_part(&session->screen, *label ? " (%s)" : "%s", label);
  say(&session->screen, ": %s, %s %s at %s, step %" PRIu64,
      TEXT_OF(text_add_tensor_type, tensor_facts(tensor)), tensor.is_input ? "read by" : "from",
      node_type(session, tensor.op), node_place(session, tensor.op), tensor.op->step);
}

static struct array adopt(struct session *session, const struct values *values) {
  arena_adopt(&session->arena, values->dense.data, dense_bytes(&values->dense));
  return array_of_dense(&values->dense);
}

/* A name may hold brackets too, so the slice is the last pair. */
static const char *find_slice(const char *operand) {
  const char *opening = strrchr(operand, '[');
  const char *closing = opening ? strchr(opening, ']') : NULL;
  return opening && !(closing && closing[1] && strchr("/.:", closing[1]))
             ? opening
             : operand + strlen(operand);
}

static bool print_tensor(struct session *session) {
  const char *name = session->words.operand, *slice = find_slice(name), *end = slice;
  uint64_t repeat = 0;
  struct tensor tensor;
  struct values values;
  while (end > name && end[-1] == ' ')
    end--;
  if (!words_count(&session->words, "--number", &repeat, &session->error) ||
      !find_tensor(session, name, end - name, repeat, &tensor))
    return false;
  say_title(session, tensor);
  if (!values_find(session, tensor, &values)) {
    say_unkept(session, tensor);
    const char *path = flag(session, "--write_path");
    return !path || SESSION_FAIL(session, path, "there are no values to write");
  }
  struct array array = adopt(session, &values);
  if (values.from.op != tensor.op)
    say(&session->screen, "  (values as %s %s them)", node_name(session, values.from.op),
        values.from.is_input ? "read" : "wrote");
  if (*slice) {
    if (!array_slice(&array, &slice, &session->error))
      return false;
    if (*skip_blanks(slice))
      return SESSION_FAIL(session, skip_blanks(slice), "expected a flag or the end");
    say(&session->screen, "  the slice has the shape %s",
        TEXT_OF(text_add_list, array.shape, array.rank));
  }
  return show(session, &array);
}

#define ALL_FLAG                                                                                   \
  { "-a", "--all", NULL, "show every element, even past 2,000" }
#define SUMMARY_FLAG                                                                               \
  { "-s", "--numeric_summary", NULL, "count NaN, Inf and zeros; give min, max, mean and std" }
#define RANGES_FLAG                                                                                \
  { "-r", "--ranges", "RANGES", "mark the elements within, as in [[-inf,-1],[1,inf]]" }
#define WRITE_FLAG                                                                                 \
  { "-w", "--write_path", "FILE", "save as a NumPy .npy file" }

static const struct flag print_flags[] = {
    ALL_FLAG,
    SUMMARY_FLAG,
    RANGES_FLAG,
    WRITE_FLAG,
    {"-n", "--number", "N", "among ops of one name, take number N, from 0"},
    {0}};

const struct command command_print_tensor = {
    {"pt", "print_tensor"},    OPERAND_TENSOR, "[TENSOR[SLICES]]",
    "print a tensor's values", print_flags,    print_tensor};

static bool print_feed(struct session *session) {
  if (*session->words.operand)
    return print_tensor(session);
  say_feeds(session);
  return true;
}

const struct command command_print_feed = {
    {"pf", "print_feed"}, OPERAND_TENSOR,
    "[FEED[SLICES]]",     "print data that the step takes in, or list it",
    print_flags,          print_feed};

static bool look_up(void *owner, const char *name, size_t length, struct array *array) {
  struct session *session = owner;
  struct tensor tensor;
  struct values values;
  if (!find_tensor(session, name, length, 0, &tensor))
    return false;
  if (!values_find(session, tensor, &values))
    return SESSION_FAIL(session, name, "its values were not kept; `pt %.*s` says how to keep them",
                        (int)length, name);
  *array = adopt(session, &values);
  return true;
}

static bool evaluate(struct session *session) {
  struct array result;
  struct expression_context context = {&session->arena, &session->error, look_up, session};
  if (!expression_evaluate(session->words.operand, context, &result))
    return false;
  if (result.rank)
    say(&session->screen, "%s%s", dtype_info(result.dtype)->name,
        TEXT_OF(text_add_list, result.shape, result.rank));
  return show(session, &result);
}

const struct command command_eval = {
    {"eval", "ev"},
    OPERAND_EXPRESSION,
    "EXPRESSION",
    "compute as NumPy would, as in np.sum(`loss/softmax:0` == 0, axis=1)",
    (const struct flag[]){ALL_FLAG, SUMMARY_FLAG, RANGES_FLAG, WRITE_FLAG, {0}},
    evaluate};
