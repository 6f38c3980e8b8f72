#include "hooks/tensorflow/runtime/kernels.h"

#include "common/settings/options.h"
#include "hooks/tensorflow/abi/proto.h"
#include "hooks/tensorflow/graph/renaming.h"
#include "hooks/tensorflow/graph/rewrites.h"
#include "hooks/tensorflow/python/lines.h"
#include "hooks/tensorflow/registry.h"
#include "hooks/tensorflow/runtime/calls.h"

#include <limits.h>
#include <sched.h>
#include <string.h>

#define MAX_NAME 512

/* `device` is the first member of an OpKernelConstruction. */
static void note_construction(const tf_kernel *address, const struct tf_string *device) {
  if (!tf_watching())
    return;
  struct kernel *kernel = registry_find(KERNEL_BY_ADDRESS, (uintptr_t)address);
  if (!kernel && !(kernel = registry_allocate(sizeof *kernel)))
    return;
  *kernel = (struct kernel){.address = address,
                            .function = calls_instantiating(),
                            .scratch_mode = scratch_mode,
                            .on_cpu = device->data == device->short_text &&
                                      strncmp(device->short_text, "CPU", sizeof "CPU") == 0,
                            .on_gpu = device->data == device->short_text &&
                                      strncmp(device->short_text, "GPU", sizeof "GPU") == 0};
  registry_put(KERNEL_BY_ADDRESS, (uintptr_t)address, kernel);
}

#define CONSTRUCTOR "_ZN10tensorflow8OpKernelC2EPNS_20OpKernelConstructionE"

TF_INTERPOSE(void, construct, CONSTRUCTOR, (tf_kernel * kernel, void *construction)) {
  note_construction(kernel, construction);
  real_construct()(kernel, construction);
}

TF_INTERPOSE(void, construct_deferred, CONSTRUCTOR "b",
             (tf_kernel * kernel, void *construction, bool deferred)) {
  note_construction(kernel, construction);
  real_construct_deferred()(kernel, construction, deferred);
}

TF_INTERPOSE(void, construct_redefined, CONSTRUCTOR "ONS_7NodeDefEb",
             (tf_kernel * kernel, void *construction, void *node_def, bool deferred)) {
  note_construction(kernel, construction);
  real_construct_redefined()(kernel, construction, node_def, deferred);
}

/* _MklNativeFusedMatMul and _FusedMatMul are both a MatMul to the user. */
static const char *plain_type(const char *type) {
  static const char *const prefixes[] = {"_MklNative", "_Mkl", "_"};
  for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++) {
    if (!starts_with(type, prefixes[i]))
      continue;
    const char *rest = type + strlen(prefixes[i]);
    if (starts_with(rest, "Fused") && !starts_with(rest, "FusedBatchNorm"))
      return rest + strlen("Fused");
    return strlen(prefixes[i]) > 1 || starts_with(rest, "Fused") ? rest : type;
  }
  return type;
}

static void find_scratch_space(struct kernel *kernel, struct tf_bytes node_def) {
  const struct op_kind *kind = kernel->kind;
  kernel->input_limit = kernel->output_limit = INT_MAX;
  kernel->first_unwritten_output = kernel->first_dependent_output = INT_MAX;
  if (kind->role == ROLE_CONVERT) {
    kernel->input_limit = 0; /* its input is the Python value itself */
  } else if (op_kind_is(kind, "FusedBatchNormGrad*")) {
    kernel->input_limit = 5;
    kernel->output_limit = 3;
  } else if (op_kind_is(kind, "FusedBatchNorm*")) {
    kernel->output_limit = 5;
    kernel->first_dependent_output = 3;
    if (!proto_attribute_is_true(node_def, "is_training"))
      kernel->first_dependent_output = 1;
  } else if (op_kind_is(kind, "Empty _ParallelConcatStart")) {
    kernel->first_unwritten_output = proto_attribute_is_true(node_def, "init") ? INT_MAX : 0;
  } else if (op_kind_is(kind, "_ParallelConcatUpdate _ScopedAllocator")) {
    kernel->first_unwritten_output = 0;
  } else if (op_kind_is(kind, "Svd SelfAdjointEigV2 Eig") &&
             !proto_attribute_is_true(node_def, "compute_uv") &&
             !proto_attribute_is_true(node_def, "compute_v")) {
    kernel->first_unwritten_output = 1;
  }
}

static void blame(struct kernel *kernel, struct suspect suspect) {
  const struct place *place = suspect.node->origin.place;
  kernel->origin = suspect.node->origin;
  kernel->site = suspect.guessed && place->line ? line_as_guess(place->line) : place->site;
}

static void explain_constant(struct kernel *kernel, bool guessed, struct text *note) {
  if (kernel->node->kind->role == ROLE_CONSTANT)
    return;
  struct suspect suspect = rewrite_explain_folding(kernel->node);
  text_add(note, "computed once, when the graph's constants were folded");
  if (!suspect.node)
    return;
  suspect.guessed |= guessed;
  blame(kernel, suspect);
  kernel->type =
      (struct agent_op_type){suspect.node->kind->type.name, suspect.node->kind->type.family, 0};
  kernel->folded_from_hazard = true;
}

static void explain_rewriting(struct kernel *kernel, struct tf_bytes node_def, bool guessed,
                              struct text *note) {
  struct suspect suspect;
  const struct op_kind *written = kernel->node->kind;
  if (kernel->role == ROLE_CONSTANT) {
    explain_constant(kernel, guessed, note);
  } else if (rewrite_explain_fusion(kernel->node, node_def, &suspect, note)) {
    guessed = suspect.guessed |= guessed;
    blame(kernel, suspect);
    kernel->type = suspect.node->kind->type;
    kernel->type.traits = suspect.chain_length ? AGENT_OP_ELEMENTWISE : 0;
    kernel->chain_length = suspect.chain_length;
    kernel->is_ambiguous = suspect.chain_length && guessed;
  } else if (written != kernel->kind && kernel->role == ROLE_COMPUTE) {
    text_addf(note, "the graph optimizer made this %s out of %s", kernel->kind->name,
              written->name);
  }
  if (guessed && note->length && !options_get()->unfuse && !kernel->scratch_mode)
    text_add(note, "; TFC_UNFUSE=1 gives the exact line");
}

static void find_source(struct kernel *kernel, struct tf_bytes node_def) {
  char buffer[2 * MAX_NAME], name[MAX_NAME];
  struct text note = TEXT_OVER(buffer);
  struct node_match match = node_before_renaming(kernel->function, node_def);
  kernel->node = match.node;
  if (match.node) {
    blame(kernel, (struct suspect){.node = match.node, .guessed = match.guessed});
    explain_rewriting(kernel, node_def, match.guessed, &note);
  } else if (kernel->role != ROLE_ARGUMENT && kernel->role != ROLE_XLA) {
    if (match.caller)
      blame(kernel, (struct suspect){.node = match.caller});
    text_addf(&note, "the line is that of the call: node %s has no source in this process",
              BYTES_COPY(name, proto_field(node_def, NODE_DEF_NAME, 0)));
  }
  if (!kernel->origin.scope && !kernel->origin.forward)
    kernel->origin.scope = agent_label_of(match.name_scope);
  kernel->note = agent_name_of(buffer);
}

static void prepare_xla_call(struct kernel *kernel, struct tf_bytes node_def) {
  struct tf_bytes name = proto_function(proto_attribute(node_def, "f"), 0);
  char callee[MAX_NAME];
  name = name.data ? name : bytes_of(kernel->kind->name);
  kernel->compiled = function_named(name);
  kernel->callee = kernel->scratch_mode ? NULL : registry_copy(BYTES_COPY(callee, name));
  kernel->role = ROLE_XLA;
  kernel->type = op_kind_named("XlaLaunch")->type;
  if (kernel->compiled)
    kernel->origin.scope = agent_name_of(kernel->compiled->stem);
}

/* Their nodes are CLUSTER/xla_compile and CLUSTER/xla_run. The first always runs first. */
static void join_cluster(struct kernel *kernel, struct tf_bytes node_def) {
  char function[MAX_NAME];
  struct tf_bytes name = proto_field(node_def, NODE_DEF_NAME, 0);
  const char *slash = name.data ? memrchr(name.data, '/', name.length) : NULL;
  uint64_t key = hash_bytes(name.data, slash ? slash - name.data : 0);
  key = hash_combine(key, (uintptr_t)kernel->function);
  if (kernel->role == ROLE_XLA) {
    kernel->cluster = registry_find(CLUSTER_BY_NODE, key);
  } else if ((kernel->cluster = registry_allocate(sizeof *kernel->cluster))) {
    struct tf_bytes constants = proto_field(proto_attribute(node_def, "Tconstants"), ATTR_LIST, 0);
    BYTES_COPY(function, proto_function(proto_attribute(node_def, "function"), 0));
    kernel->cluster->function = registry_copy(function);
    kernel->cluster->constant_count = (int)proto_field(constants, LIST_TYPES, 0).length;
    registry_put(CLUSTER_BY_NODE, key, kernel->cluster);
  }
}

static agent_name name_of_variable(struct tf_bytes text) {
  char name[MAX_NAME];
  if (text.length && text.data[text.length - 1] == '/')
    text.length--;
  bool is_default = strcmp(BYTES_COPY(name, text), "Variable") == 0;
  return is_default ? 0 : agent_name_of(name);
}

static void find_variable_name(struct kernel *kernel, struct tf_bytes node_def) {
  bool writes = kernel->role == ROLE_ASSIGN || kernel->role == ROLE_UPDATE;
  if (kernel->role == ROLE_VARIABLE)
    kernel->variable =
        name_of_variable(proto_field(proto_attribute(node_def, "debug_name"), ATTR_STRING, 0));
  else if (writes && kernel->function && !kernel->function->stem)
    kernel->variable = name_of_variable(proto_field(node_def, NODE_DEF_INPUT, 0));
}

/* A feed's node is _arg_PLACEHOLDER_OUTPUT_NUMBER. */
static agent_name name_in_session(const struct kernel *kernel, struct tf_bytes node_def) {
  char name[MAX_NAME];
  BYTES_COPY(name, proto_field(node_def, NODE_DEF_NAME, 0));
  if (kernel->role != ROLE_ARGUMENT || !starts_with(name, "_arg_"))
    return agent_name_of(name);
  for (int i = 0; i < 2 && strrchr(name, '_') > name + strlen("_arg_"); i++)
    *strrchr(name, '_') = '\0';
  return agent_name_of(name + strlen("_arg_"));
}

static void read_definition(struct kernel *kernel, struct tf_bytes node_def) {
  char type[MAX_NAME];
  kernel->kind = op_kind_named(plain_type(BYTES_COPY(type, proto_field(node_def, NODE_DEF_OP, 0))));
  kernel->role = kernel->kind->role;
  kernel->type = kernel->kind->type;
  kernel->origin = (struct origin){.place = &nowhere, .phase = PHASE_FORWARD};
  find_scratch_space(kernel, node_def);
  if (kernel->function && kernel->role != ROLE_PLUMBING && kernel->role != ROLE_RESULT)
    find_source(kernel, node_def);
  if (op_kind_is(kernel->kind, "_XlaCompile _XlaRun"))
    join_cluster(kernel, node_def);
  if (kernel->role == ROLE_CALL && !options_get()->unfuse &&
      kernel->scratch_mode != SCRATCH_UNFUSED &&
      proto_attribute_is_true(node_def, "_XlaMustCompile") &&
      op_kind_is(kernel->kind, "*PartitionedCall __*")) {
    kernel->note = 0;
    prepare_xla_call(kernel, node_def);
  }
  kernel->only_reads_variable = op_kind_is(kernel->kind, "ReadVariableOp");
  find_variable_name(kernel, node_def);
  if (kernel->function && kernel->function != &unknown_function && !kernel->function->stem &&
      kernel->role != ROLE_PLUMBING)
    kernel->node_name = name_in_session(kernel, node_def);
  if (kernel->function && kernel->role == ROLE_READ_VARIABLE)
    kernel->function->reads_variables = true;
  if (kernel->function && kernel->kind->type.family == AGENT_FAMILY_MATMUL)
    kernel->function->multiplies_matrices = true;
  /* Users know these two by other names. */
  if (kernel->role == ROLE_CONVERT || kernel->role == ROLE_ARGUMENT)
    kernel->type.name =
        agent_name_of(kernel->role == ROLE_CONVERT ? "convert_to_tensor" : "feed_dict");
}

static bool takes_references(tf_context *context) {
  tf_status ignored = tf.ok;
  for (int i = tf.TF_NumInputs(context); i--;)
    if (tf.TF_IsRefInput(context, i, &ignored))
      return true;
  return false;
}

static void prepare(struct kernel *kernel, tf_context *context) {
  struct tf_bytes *node_def = tf_kernel_definition(kernel->address);
  if (!node_def) {
    kernel->role = ROLE_PLUMBING;
    return;
  }
  read_definition(kernel, *node_def);
  tf.TF_DeleteBuffer(node_def);
  kernel->takes_references = context && kernel->role != ROLE_PLUMBING && takes_references(context);
}

/* An address keeps its record for good. Those that run are few, and are quicker to find apart. */
static struct kernel *find_running(const tf_kernel *address) {
  static struct memo running;
  struct kernel *kernel = (struct kernel *)memo_find(&running, (uintptr_t)address);
  if (!kernel && (kernel = registry_find(KERNEL_BY_ADDRESS, (uintptr_t)address)))
    memo_put(&running, (uintptr_t)address, (uintptr_t)kernel);
  return kernel;
}

struct kernel *kernel_prepared(const tf_kernel *address, tf_context *context) {
  struct kernel *kernel = find_running(address);
  if (!kernel) {
    agent_blind("TensorFlow kernels whose construction was not seen",
                "use a release that docs/tensorflow.md lists");
    return NULL;
  }
  __builtin_prefetch((char *)kernel + 64);
  __builtin_prefetch((char *)(kernel + 1) - 1);
  if (kernel->state == KERNEL_PREPARED)
    return kernel;
  enum kernel_state expected = KERNEL_NEW;
  if (atomic_compare_exchange_strong(&kernel->state, &expected, KERNEL_PREPARING)) {
    prepare(kernel, context);
    kernel->state = KERNEL_PREPARED;
  }
  /* Two iterations of a loop can start the same kernel at once. */
  while (kernel->state != KERNEL_PREPARED)
    sched_yield();
  return kernel;
}
