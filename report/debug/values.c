#include "report/debug/values.h"

#include "common/settings/options.h"
#include "report/debug/names.h"

#include <inttypes.h>
#include <stdlib.h>

const struct finding_operand *values_operand(struct session *session, struct tensor tensor) {
  const struct finding *origin = session_origin_at(session, tensor.op->id);
  if (!origin)
    return NULL;
  if (same_tensor_key(tensor_key_of(tensor), tensor_key_of(tensor_of_origin(tensor.op, origin))))
    return &origin->output;
  return tensor.is_input && origin->input_count == tensor.op->input_count
             ? &origin->inputs[tensor.slot]
             : NULL;
}

static bool find_own(struct session *session, struct tensor tensor, struct values *values) {
  const struct traced_tensor *facts = tensor_facts(tensor);
  const struct finding_operand *operand;
  struct dense *dense = &values->dense;
  values->from = tensor;
  if (session->live && live_fetch(session->live, tensor_key_of(tensor), dense))
    values->place = "the paused program";
  else if (facts->is_dumped && tensor_read_watched(dense, &session->process, tensor_key_of(tensor)))
    values->place = "TFC_WATCH";
  else if ((operand = values_operand(session, tensor)) && is_set(operand->file) &&
           tensor_read_file(dense, session->run_folder, operand->file))
    values->place = "the finding";
  else
    return false;
  if (same_shape(dense->shape, dense->rank, facts->shape, facts->rank))
    return true;
  free((void *)dense->data);
  return false;
}

static bool is_alike(struct tensor a, struct tensor b) {
  const struct traced_tensor *first = tensor_facts(a), *second = tensor_facts(b);
  return first->dtype == second->dtype &&
         same_shape(first->shape, first->rank, second->shape, second->rank);
}

static bool find_as_read(struct session *session, struct tensor output, struct values *values) {
  const struct op_list *list = &session->view.list;
  const struct traced_op *end = list->ops.items + list->ops.count;
  for (const struct traced_op *op = view_holds(session, output.op) ? output.op : list->ops.items;
       op && op < end; op++) {
    for (uint32_t i = 0; i < op->input_count; i++) {
      struct tensor input = {op, i, true};
      if (op->tensors[i].producer == output.op->id && op->tensors[i].producer_slot == output.slot &&
          is_alike(input, output) && find_own(session, input, values))
        return true;
    }
  }
  return false;
}

bool values_find(struct session *session, struct tensor tensor, struct values *values) {
  struct tensor output;
  if (find_own(session, tensor, values))
    return true;
  if (!tensor.is_input)
    return find_as_read(session, tensor, values);
  return tensor_source(session, tensor, &output) && is_alike(tensor, output) &&
         find_own(session, output, values);
}

static void say_setting(struct session *session, struct tensor tensor) {
  const struct process *process = &session->process;
  struct tensor output = tensor;
  const char *label = tensor_label(session, tensor);
  if (tensor.is_input && !*label && !tensor_source(session, tensor, &output)) {
    say(&session->screen, "  no traced op wrote it, so only `tfc debug -- COMMAND` can show it");
    return;
  }
  const struct traced_op *op = output.op;
  const char *name = output.is_input ? label
                                     : TEXT_OF(text_add_node_name, process_name(process, op->scope),
                                               process_name(process, op->forward_name),
                                               process_name(process, op->name));
  const char *quoted = TEXT_OF(text_add_filter_string, name);
  const char *filter = TEXT_OF(text_addf, "name == %s && step == %" PRIu64, quoted, op->step);
  say(&session->screen, "  to keep them, run again with TFC_WATCH=%s",
      TEXT_OF(text_add_shell_word, filter));
}

void say_unkept(struct session *session, struct tensor tensor) {
  struct screen *screen = &session->screen;
  struct tensor output = tensor;
  if (!dtype_info(tensor_facts(tensor)->dtype)->size) {
    say(screen, "  it holds no numbers that tfc can read");
    return;
  }
  bool has_output = !tensor.is_input || tensor_source(session, tensor, &output);
  const char *health = has_output ? TEXT_OF(text_add_health, tensor_facts(output)) : "";
  say(screen, "  its values were not kept%s%s", *health ? "; the trace says: " : "", health);
  const struct finding_operand *operand = values_operand(session, tensor);
  if (operand && operand->facts.counted)
    say_census(screen, &operand->facts.census);
  if (operand && operand->facts.has_element)
    say(screen, "  element %s is %s",
        TEXT_OF(text_add_list, operand->facts.index, operand->facts.rank),
        TEXT_OF(text_add_number, operand->facts.value));
  if (session->live && session->live->link >= 0 && session->live->news.unkept_count)
    say(screen, "  %s of this step did not fit; `config set keep_size 4GB` keeps more of the next",
        TEXT_OF(text_add_counted, session->live->news.unkept_count, "tensor"));
  say_setting(session, tensor);
}

static bool was_left_unwritten(const struct session *session, const struct traced_tensor *facts) {
  const struct process_record *info = &session->process.info;
  return info->check_mode != CHECK_OFF && info->scan_mode != SCAN_SINKS && !facts->knowledge &&
         dtype_info(facts->dtype)->parts && facts->device == DEVICE_CPU;
}

enum truth values_test(struct session *session, struct tensor output, const struct filter *filter) {
  const struct traced_tensor *facts = tensor_facts(output);
  if (facts->is_alias || was_left_unwritten(session, facts))
    return TRUTH_NO;
  char name[512];
  struct filter_subject subject =
      tensor_subject(&session->process, output.op, output.slot, TEXT_OVER(name));
  enum truth truth = filter_test(filter, &subject);
  struct values values;
  if (truth != TRUTH_UNKNOWN || !find_own(session, output, &values))
    return truth;
  struct statistics statistics = statistics_of(values.dense.dtype, values.dense.data,
                                               shape_elements(facts->shape, facts->rank));
  subject.statistics = &statistics;
  subject.data = values.dense.data;
  subject.data_dtype = values.dense.dtype;
  truth = filter_test(filter, &subject);
  free((void *)values.dense.data);
  return truth;
}
