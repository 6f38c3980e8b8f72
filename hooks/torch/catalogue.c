#include "hooks/torch/catalogue.h"

#include <string.h>

/* Names are bare: no namespace, no "_foreach_", and no underscore at either end. */

static const char *const families[] = {
    [AGENT_FAMILY_ADD] = "add",
    [AGENT_FAMILY_SUB] = "sub subtract",
    [AGENT_FAMILY_MUL] = "mul multiply",
    [AGENT_FAMILY_DIV] = "div divide true_divide floor_divide remainder fmod",
    [AGENT_FAMILY_RECIPROCAL] = "reciprocal",
    [AGENT_FAMILY_LOG] = "log log2 log10",
    [AGENT_FAMILY_LOG1P] = "log1p special_log1p",
    [AGENT_FAMILY_EXP] = "exp exp2 expm1 sinh cosh special_exp2 special_expm1",
    [AGENT_FAMILY_SQRT] = "sqrt",
    [AGENT_FAMILY_RSQRT] = "rsqrt",
    [AGENT_FAMILY_POW] = "pow float_power",
    [AGENT_FAMILY_SQUARE] = "square",
    [AGENT_FAMILY_INVERSE_TRIG] = "acos asin atanh arccos arcsin arctanh",
    [AGENT_FAMILY_CAST] = "to to_copy type_as copy",
    [AGENT_FAMILY_MATMUL] =
        "linear bilinear matmul mm bmm mv dot addmm addbmm baddbmm addmv einsum "
        "tensordot scaled_mm conv1d conv2d conv3d conv_transpose* convolution",
    [AGENT_FAMILY_SUM] = "sum cumsum nansum",
    [AGENT_FAMILY_MEAN] = "mean nanmean",
    [AGENT_FAMILY_NORM] =
        "norm linalg_norm linalg_vector_norm frobenius_norm std std_mean var var_mean",
    [AGENT_FAMILY_NORMALIZE] = "layer_norm native_layer_norm batch_norm native_batch_norm "
                               "group_norm native_group_norm instance_norm rms_norm",
    [AGENT_FAMILY_SOFTMAX] = "softmax log_softmax special_softmax special_log_softmax "
                             "scaled_dot_product_attention native_multi_head_attention",
    [AGENT_FAMILY_CROSS_ENTROPY] = "cross_entropy_loss nll_loss nll_loss_nd nll_loss2d",
    [AGENT_FAMILY_ADD_QUOTIENT] = "addcdiv",
    [AGENT_FAMILY_UPDATE] = "fused_sgd",
    [AGENT_FAMILY_ADAPTIVE_UPDATE] = "fused_adam fused_adamw fused_adagrad",
};

static const char *const roles[] = {
    [ROLE_ALLOCATES] = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided",
    [ROLE_RESIZES] = "resize resize_as",
    [ROLE_BRINGS_IN] = "lift_fresh from_file",
    [ROLE_SETS_STORAGE] = "set",
    [ROLE_INITIALISES] = "fill zero normal uniform random bernoulli exponential cauchy geometric "
                         "log_normal",
    [ROLE_COPIES] = "copy",
    [ROLE_REINTERPRETS] = "view",
    /* numpy() and tolist() both end with resolve_neg. */
    [ROLE_EXPORTS] = "item local_scalar_dense resolve_neg",
    [ROLE_MAY_SEED] = "ones_like",
    [ROLE_MAY_SCALE_LOSS] = "mul",
    [ROLE_COLLATES] = "stack cat concat concatenate hstack vstack pad pad_sequence constant_pad_nd",
    [ROLE_COMPARES] = "eq ge gt le lt",
    [ROLE_UPDATES_SCALE] = "amp_update_scale",
    [ROLE_REPLACES_DATA] = "has_compatible_shallow_copy_type",
};

static const struct {
  enum agent_op_trait trait;
  const char *names;
} traits[] = {
    {AGENT_OP_ELEMENTWISE,
     "add sub subtract rsub mul multiply div divide true_divide floor_divide remainder fmod "
     "reciprocal log log2 log10 log1p exp exp2 expm1 sqrt rsqrt pow float_power square sin cos tan "
     "sinh cosh tanh acos asin atan atan2 acosh asinh atanh arccos arcsin arctanh logit erfinv "
     "lgamma digamma xlogy neg abs sign relu gelu silu elu leaky_relu sigmoid softplus clamp "
     "clamp_min clamp_max maximum minimum lerp addcmul addcdiv where masked_fill nan_to_num "
     "dropout to to_copy type_as copy clone threshold_backward tanh_backward sigmoid_backward "
     "gelu_backward silu_backward fused_sgd fused_adam fused_adamw fused_adagrad"},
    /* max_pool is not here, as a window that holds only padding gives -Inf. */
    {AGENT_OP_SELECTS,
     "clone contiguous reshape flatten copy to type_as cat concat stack index index_select gather "
     "masked_select embedding repeat flip roll triu tril constant_pad_nd where masked_fill fill "
     "full full_like new_full ones_like zero zeros zeros_like new_zeros relu neg abs maximum "
     "minimum clamp "
     "clamp_min clamp_max threshold_backward slice_backward select_backward index_put index_copy "
     "index_fill scatter take take_along_dim put sparse_mask"},
    {AGENT_OP_SCATTERS, "index_add index_put index_copy index_fill scatter scatter_add put"},
    {AGENT_OP_IGNORES_VALUES,
     "empty_like zeros_like ones_like full_like rand_like randn_like randint_like new_empty "
     "new_empty_strided new_zeros new_ones new_full has_compatible_shallow_copy_type"},
    {AGENT_OP_MULTIPLIES, "mul square"},
    {AGENT_OP_ADDS, "add sub addcmul"},
    {AGENT_OP_BLENDS, "lerp"},
    {AGENT_OP_DIVIDES, "div"},
    {AGENT_OP_IS_LOSS,
     "mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy* kl_div ctc_loss "
     "poisson_nll_loss soft_margin_loss multi_margin_loss multilabel_margin_loss "
     "margin_ranking_loss triplet_margin_loss hinge_embedding_loss cosine_embedding_loss"},
    {AGENT_OP_DECIDES, "argmax argmin topk sort argsort kthvalue multinomial bernoulli"},
    {AGENT_OP_TESTS, "isnan isinf isfinite amp_foreach_non_finite*"},
    {AGENT_OP_CLAMPS, "clamp clip clamp_min clamp_max nan_to_num"},
    {AGENT_OP_VALIDATES,
     "multinomial bernoulli poisson normal binary_cross_entropy histc histogram* cholesky svd "
     "linalg_cholesky linalg_svd* linalg_eig* linalg_lstsq linalg_pinv"},
    {AGENT_OP_REORDERS, "index index_select gather take take_along_dim flip flipud roll rot90 sort "
                        "msort masked_select pack_padded_sequence pad_packed_sequence"},
    {AGENT_OP_COPIES, "clone copy to to_copy"},
};

static const char writing_no_values[] =
    "detach t transpose swapaxes swapdims squeeze unsqueeze as_strided requires_grad rename "
    "record_stream coalesced retain_grad";

static const char keeping_statistics[] =
    "batch_norm native_batch_norm native_batch_norm_legit batch_norm_impl_index instance_norm "
    "batch_norm_with_update cudnn_batch_norm miopen_batch_norm batch_norm_update_stats "
    "batch_norm_gather_stats*";

bool catalogue_lists(const char *words, const char *word) {
  while (words && *words) {
    size_t length = strcspn(words, " *");
    if (strncmp(words, word, length) == 0 && (words[length] == '*' || !word[length]))
      return true;
    words += length + strspn(words + length, " *");
  }
  return false;
}

/* 0 if no list has the word. */
static int index_of_list(const char *const *lists, size_t count, const char *word) {
  for (size_t i = 0; i < count; i++)
    if (catalogue_lists(lists[i], word))
      return (int)i;
  return 0;
}

static uint32_t traits_of(const char *bare, bool is_on_lists) {
  uint32_t found = 0;
  for (size_t i = 0; i < ARRAY_LENGTH(traits); i++)
    found |= catalogue_lists(traits[i].names, bare) ? traits[i].trait : 0;
  uint32_t formulas = AGENT_OP_MULTIPLIES | AGENT_OP_ADDS | AGENT_OP_BLENDS | AGENT_OP_DIVIDES;
  return is_on_lists ? found & ~formulas : found;
}

static struct catalogue_entry look_up_aten(const char *name) {
  char bare[96];
  bool foreach = starts_with(name, "_foreach_");
  COPY_STRING(bare, name + (foreach ? strlen("_foreach_") : strspn(name, "_")));
  size_t length = strlen(bare);
  if (length && bare[length - 1] == '_')
    bare[length - 1] = '\0';
  enum operator_role role = index_of_list(roles, ARRAY_LENGTH(roles), bare);
  return (struct catalogue_entry){
      .family = index_of_list(families, ARRAY_LENGTH(families), bare),
      .traits = traits_of(bare, foreach),
      .role = role,
      .pairs_lists =
          foreach || catalogue_lists("fused_sgd fused_ada* amp_foreach_non_finite*", bare),
      .takes_indices =
          catalogue_lists("index* gather embedding scatter scatter_add take* put", bare),
      .overwrites = role == ROLE_INITIALISES || role == ROLE_COPIES || role == ROLE_SETS_STORAGE ||
                    role == ROLE_RESIZES,
      .writes_no_values = catalogue_lists(writing_no_values, bare),
      .keeps_statistics = catalogue_lists(keeping_statistics, bare),
  };
}

static enum collective_kind kind_of_collective(const char *name) {
  /* The first that the name holds decides. */
  static const struct {
    const char *part;
    enum collective_kind kind;
  } kinds[] = {{"reduce_scatter", COLLECTIVE_REDUCE_SCATTER},
               {"gather", COLLECTIVE_GATHER},
               {"reduce", COLLECTIVE_REDUCE},
               {"broadcast", COLLECTIVE_BROADCAST},
               {"to_multicast", COLLECTIVE_BROADCAST},
               {"scatter", COLLECTIVE_EXCHANGE},
               {"all_to_all", COLLECTIVE_EXCHANGE},
               {"alltoall", COLLECTIVE_EXCHANGE},
               {"barrier", COLLECTIVE_BARRIER},
               {"send", COLLECTIVE_POINT_TO_POINT},
               {"recv", COLLECTIVE_POINT_TO_POINT},
               {"p2p", COLLECTIVE_POINT_TO_POINT},
               {"_put", COLLECTIVE_POINT_TO_POINT},
               {"nccl_get", COLLECTIVE_POINT_TO_POINT},
               {"nvshmem_get", COLLECTIVE_POINT_TO_POINT}};
  for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
    if (strstr(name, kinds[i].part))
      return kinds[i].kind;
  return COLLECTIVE_NONE;
}

static struct catalogue_entry look_up_collective(const char *name) {
  struct catalogue_entry entry = {.collective = kind_of_collective(name)};
  if (!entry.collective || entry.collective == COLLECTIVE_BARRIER || strstr(name, "send") ||
      strstr(name, "_put"))
    return entry;
  entry.role = ROLE_RECEIVES;
  entry.writes_first = starts_with(name, "c10d::");
  entry.traits = strstr(name, "recv") || strstr(name, "_get") ? AGENT_OP_IGNORES_VALUES : 0;
  return entry;
}

struct catalogue_entry catalogue_look_up(const char *name) {
  if (starts_with(name, "aten::"))
    return look_up_aten(name + strlen("aten::"));
  if (catalogue_lists("c10d::* c10d_functional::* _c10d_functional* symm_mem::* _dtensor::*", name))
    return look_up_collective(name);
  return (struct catalogue_entry){.role = starts_with(name, "fsdp::") ? ROLE_WRAPS : ROLE_ORDINARY};
}
