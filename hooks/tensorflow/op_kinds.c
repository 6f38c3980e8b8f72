#include "hooks/tensorflow/op_kinds.h"

#include "hooks/tensorflow/registry.h"

#include <fnmatch.h>
#include <string.h>

#define EACH AGENT_OP_ELEMENTWISE
#define SELECTS AGENT_OP_SELECTS

/* Patterns are globs, separated by spaces. The first rule that matches wins. */
static const struct rule {
  const char *patterns;
  enum op_role role;
  enum agent_family family;
  uint32_t traits;
  enum collective_kind collective;
} rules[] = {
    {"NoOp Identity IdentityN RefIdentity StopGradient PreventGradient PlaceholderWithDefault "
     "Switch RefSwitch _SwitchN Merge RefMerge Enter RefEnter Exit RefExit NextIteration "
     "RefNextIteration LoopCond ControlTrigger _Send _HostSend _XlaCompile _XlaMerge Variable "
     "VariableV2 TemporaryVariable DestroyTemporaryVariable IsVariableInitialized "
     "DestroyResourceOp EagerPyFunc _DeviceArg _DeviceRetval",
     .role = ROLE_PLUMBING},
    {"PartitionedCall StatefulPartitionedCall If StatelessIf While StatelessWhile Case "
     "StatelessCase For __*",
     .role = ROLE_CALL},
    {"XlaLaunch XlaLaunchV2 _XlaRun", ROLE_XLA, .traits = AGENT_OP_REGION},
    {"Reshape ExpandDims Squeeze EnsureShape", ROLE_VIEW, .traits = SELECTS},
    {"CheckNumerics CheckNumericsV2", ROLE_VIEW, .traits = SELECTS | AGENT_OP_VALIDATES},
    {"SaveV2", .role = ROLE_SAVE},
    {"Const HostConst", .role = ROLE_CONSTANT},
    {"_Arg", .role = ROLE_ARGUMENT},
    {"_Retval", .role = ROLE_RESULT},
    {"_Recv _HostRecv", .role = ROLE_RECEIVE},
    {"_EagerConst", .role = ROLE_CONVERT},
    {"Restore RestoreV2 RestoreSlice DecodeCSV Decode*Raw ParseTensor Parse*Example* "
     "StringToNumber QueueDequeue* *Unstage* LookupTableFind* GetSessionTensor "
     "MultiDeviceIteratorGetNextFromShard RemoteCall",
     .role = ROLE_ENTRY},

    {"CollectiveReduceScatter*", ROLE_COLLECTIVE, .collective = COLLECTIVE_REDUCE_SCATTER},
    {"Collective*Reduce*", ROLE_COLLECTIVE, .collective = COLLECTIVE_REDUCE},
    {"CollectiveGather*", ROLE_COLLECTIVE, .collective = COLLECTIVE_GATHER},
    {"CollectiveBcast*", ROLE_COLLECTIVE, .collective = COLLECTIVE_BROADCAST},
    {"CollectiveAllToAll*", ROLE_COLLECTIVE, .collective = COLLECTIVE_EXCHANGE},

    {"VarHandleOp", .role = ROLE_VARIABLE},
    {"ReadVariableOp _ReadVariablesOp ResourceGather ResourceGatherNd", ROLE_READ_VARIABLE,
     .traits = SELECTS},
    {"Assign AssignVariableOp", ROLE_ASSIGN, .traits = EACH | SELECTS},
    {"AssignAdd AssignAddVariableOp", ROLE_UPDATE, .family = AGENT_FAMILY_ADD, .traits = EACH},
    {"AssignSub AssignSubVariableOp", ROLE_UPDATE, .family = AGENT_FAMILY_SUB, .traits = EACH},
    {"*ApplyAda* *Apply*RMSProp *ApplyFtrl* *ApplyProximalAdagrad", ROLE_UPDATE,
     .family = AGENT_FAMILY_ADAPTIVE_UPDATE},
    {"Apply* SparseApply* ResourceApply* ResourceSparseApply*", ROLE_UPDATE,
     .family = AGENT_FAMILY_UPDATE},
    {"ScatterNd ScatterNdNonAliasingAdd", .role = ROLE_COMPUTE},
    {"Scatter*Update Scatter*Min Scatter*Max ResourceScatter*Update ResourceScatter*Min "
     "ResourceScatter*Max *StridedSliceAssign",
     ROLE_UPDATE, .traits = SELECTS | AGENT_OP_SCATTERS},
    {"Scatter*Add Scatter*Sub ResourceScatter*Add ResourceScatter*Sub", ROLE_UPDATE,
     .traits = AGENT_OP_SCATTERS},
    {"Scatter* ResourceScatter*", .role = ROLE_UPDATE},

    {"DatasetToSingleElement ReduceDataset IteratorGetNext IteratorGetNextSync GetElementAtIndex",
     .role = ROLE_NEXT_ELEMENT},
    {"*Dataset *DatasetV[0-9]", .role = ROLE_DATASET},
    {"MakeIterator", .role = ROLE_MAKE_ITERATOR},
    {"IteratorGetNextAsOptional", .role = ROLE_NEXT_OPTIONAL},
    {"OptionalFromValue", .role = ROLE_WRAP_OPTIONAL},
    {"OptionalGetValue", .role = ROLE_UNWRAP_OPTIONAL},

    {"Add AddV2", .family = AGENT_FAMILY_ADD, .traits = EACH | AGENT_OP_ADDS},
    {"AddN", .family = AGENT_FAMILY_ADD, .traits = EACH},
    {"BiasAdd", .family = AGENT_FAMILY_ADD},
    {"Sub", .family = AGENT_FAMILY_SUB, .traits = EACH | AGENT_OP_ADDS},
    {"Mul MulNoNan", .family = AGENT_FAMILY_MUL, .traits = EACH | AGENT_OP_MULTIPLIES},
    {"Div RealDiv DivNoNan FloorDiv TruncateDiv Xdivy", .family = AGENT_FAMILY_DIV, .traits = EACH},
    {"Inv Reciprocal", .family = AGENT_FAMILY_RECIPROCAL, .traits = EACH},
    {"Log", .family = AGENT_FAMILY_LOG, .traits = EACH},
    {"Log1p", .family = AGENT_FAMILY_LOG1P, .traits = EACH},
    {"Exp Expm1 Sinh Cosh", .family = AGENT_FAMILY_EXP, .traits = EACH},
    {"Sqrt", .family = AGENT_FAMILY_SQRT, .traits = EACH},
    {"Rsqrt", .family = AGENT_FAMILY_RSQRT, .traits = EACH},
    {"Pow", .family = AGENT_FAMILY_POW, .traits = EACH},
    {"Square", .family = AGENT_FAMILY_SQUARE, .traits = EACH | AGENT_OP_MULTIPLIES},
    {"Acos Asin Atanh", .family = AGENT_FAMILY_INVERSE_TRIG, .traits = EACH},
    {"Cast", .family = AGENT_FAMILY_CAST, .traits = EACH},
    {"*MatMul *MatMulV[0-9] Einsum Conv Conv[23]D* DepthwiseConv2d*",
     .family = AGENT_FAMILY_MATMUL},
    {"Sum Cumsum BiasAddGrad *SegmentSum", .family = AGENT_FAMILY_SUM},
    {"Mean *SegmentMean", .family = AGENT_FAMILY_MEAN},
    {"EuclideanNorm", .family = AGENT_FAMILY_NORM},
    {"FusedBatchNorm* LayerNorm", .family = AGENT_FAMILY_NORMALIZE},
    {"Softmax LogSoftmax", .family = AGENT_FAMILY_SOFTMAX},
    {"*SoftmaxCrossEntropyWithLogits", .family = AGENT_FAMILY_CROSS_ENTROPY},
    {"Abs Neg Relu Relu6 ReluGrad Relu6Grad SelectV2", .traits = EACH | SELECTS},
    {"Maximum Minimum", .traits = EACH | SELECTS | AGENT_OP_CLAMPS},
    {"Gather GatherV2 GatherNd Reverse ReverseV2 RandomShuffle",
     .traits = SELECTS | AGENT_OP_REORDERS},
    {"Select Fill BroadcastTo Transpose Concat ConcatV2 Pack Unpack Split SplitV Slice "
     "StridedSlice StridedSliceGrad Tile Pad PadV2 MirrorPad Snapshot MatrixBandPart",
     .traits = SELECTS},
    {"Tanh Sigmoid Softplus Softsign Elu Selu LeakyRelu Erf Erfc Erfinv Sin Cos Tan Acosh Lgamma "
     "Digamma Xlogy Xlog1py SquaredDifference FloorMod Mod Atan2 SqrtGrad RsqrtGrad TanhGrad "
     "SigmoidGrad ReciprocalGrad",
     .traits = EACH},
    {"ArgMax ArgMin TopK TopKV2 Multinomial StatelessMultinomial", .traits = AGENT_OP_DECIDES},
    {"IsNan IsInf IsFinite", .traits = AGENT_OP_TESTS},
    {"ClipByValue", .traits = AGENT_OP_CLAMPS},
    {"*HistogramSummary HistogramFixedWidth", .traits = AGENT_OP_VALIDATES},
    {"ZerosLike OnesLike Shape ShapeN Size Rank", .traits = AGENT_OP_IGNORES_VALUES},
};

static bool matches(const char *patterns, const char *name) {
  while (*patterns) {
    char pattern[48] = {0};
    size_t length = strcspn(patterns, " ");
    if (fnmatch(memcpy(pattern, patterns, length), name, 0) == 0)
      return true;
    patterns += length + (patterns[length] == ' ');
  }
  return false;
}

struct op_kind *op_kind_named(const char *name) {
  static struct op_kind unnamed = {.name = ""};
  uint64_t key = hash_string(name);
  struct op_kind *kind = registry_find(KIND_BY_NAME, key);
  if (kind)
    return kind;
  if (!(kind = registry_allocate(sizeof *kind)))
    return &unnamed;
  struct rule rule = {0};
  for (size_t i = 0; i < ARRAY_LENGTH(rules) && !rule.patterns; i++)
    if (matches(rules[i].patterns, name))
      rule = rules[i];
  kind->name = registry_copy(name);
  kind->type = (struct agent_op_type){agent_name_of(name), rule.family, rule.traits};
  kind->role = rule.role;
  kind->collective = rule.collective;
  registry_put(KIND_BY_NAME, key, kind);
  return kind;
}

bool op_kind_is(const struct op_kind *kind, const char *patterns) {
  return matches(patterns, kind->name);
}

bool op_kind_is_hazardous(const struct op_kind *kind) {
  switch (kind->type.family) {
  case AGENT_FAMILY_DIV:
  case AGENT_FAMILY_RECIPROCAL:
  case AGENT_FAMILY_LOG:
  case AGENT_FAMILY_LOG1P:
  case AGENT_FAMILY_EXP:
  case AGENT_FAMILY_SQRT:
  case AGENT_FAMILY_RSQRT:
  case AGENT_FAMILY_POW:
  case AGENT_FAMILY_INVERSE_TRIG:
    return true;
  default:
    return op_kind_is(kind, "Acosh Erfinv Lgamma Digamma Xlogy Xlog1py");
  }
}
