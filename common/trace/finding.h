/* A finding, whole: it needs no other record to be shown. A harmless origin has the same shape,
 * with no sink and no path. Strings are borrowed; NULL and "" both mean absent. */
#ifndef COMMON_TRACE_FINDING_H
#define COMMON_TRACE_FINDING_H

#include "common/trace/records.h"

#define FINDING_MAX_INPUTS 8
#define FINDING_MAX_SCALARS 8
#define FINDING_MAX_HOPS 12
#define FINDING_NO_CULPRIT FINDING_MAX_INPUTS
/* Room for a finding on the wire, and as text. */
#define FINDING_MAX_BYTES (256 << 10)
#define FINDING_MAX_TEXT (32 << 10)

enum origin_type {
  ORIGIN_BIRTH,
  ORIGIN_ENTERED,
  ORIGIN_CONSTANT,
  ORIGIN_UNWRITTEN,
  ORIGIN_RECEIVED,
  ORIGIN_UNKNOWN, /* only sinks were scanned */
  ORIGIN_FILTER,  /* a tensor that passes TFC_FILTER, and may well be finite */
  ORIGIN_TRAP,    /* a candidate: an instruction that made a non-finite value, harmful or not */
  /* Since version 4. These two are warnings, whose `sink_name` says what they are about. */
  ORIGIN_SPIKE,
  ORIGIN_FROZEN,
};

enum sink {
  SINK_NONE,
  SINK_LOSS,
  SINK_STATE,
  SINK_LOSS_SCALE,
  SINK_STRICT,
  SINK_RESULT,
  SINK_FILTER,
  SINK_CHECK, /* of the program's own */
  /* Since version 3. */
  SINK_OUTPUT,
  SINK_ERROR,
  SINK_STALL,
  /* Since version 4. */
  SINK_SHOWN, /* printed or saved, in a program with no framework */
};

/* What became of the lasting state, from best to worst. */
enum outcome_kind { OUTCOME_UNKNOWN, OUTCOME_CLEAN, OUTCOME_SKIPPED, OUTCOME_POISONED };

struct outcome {
  enum outcome_kind kind;
  uint64_t step;    /* since which the state is poisoned */
  const char *name; /* of the first tensor to be */
};

/* What was learnt of a finding after it was written. A later one replaces an earlier. */
struct outcome_record {
  uint32_t finding;
  struct outcome outcome;
  bool has_stalled; /* its loss was only ever read, and a guard goes on dropping the batches */
};
record_codec wire_outcome;

enum keeping { KEPT_NOT, KEPT_SAVED, KEPT_OVERWRITTEN };

/* What was seen of an operand when its op ran. */
struct operand_facts {
  enum dtype dtype;
  uint32_t rank;
  int64_t shape[MAX_RANK];
  bool counted; /* `census` is filled in */
  struct census census;
  bool has_element; /* the element at the op's first bad index */
  int64_t index[MAX_RANK];
  double value;
  enum keeping keeping;
};

struct finding_operand {
  struct operand_facts facts;
  const char *name;
  const char *file; /* its .npy file, relative to the run folder */
  const char *producer;
  struct frame producer_source;
};

struct finding_hop {
  const char *op;
  const char *note; /* "NaN: 0 * -Inf" */
  enum phase phase;
  uint64_t omitted_before;
  struct frame source;
};

struct finding {
  uint32_t number; /* from 1 in each process; 0 for a harmless origin */
  uint32_t cause;  /* see struct tally_record */
  enum origin_type origin;
  enum value_class kind;
  enum phase phase;
  uint64_t step, op_id, time_ns;
  const char *op, *forward_op, *scope, *note;
  struct stack stack;

  const char *fault; /* its name in the table of faults */
  const char *explanation, *hint;
  uint32_t culprit; /* the input that the explanation is about */
  uint32_t input_count, scalar_count;
  struct finding_operand inputs[FINDING_MAX_INPUTS], output;
  double scalars[FINDING_MAX_SCALARS];

  enum sink reached;
  uint64_t reached_step;
  const char *sink_name;
  uint32_t hop_count;
  struct finding_hop path[FINDING_MAX_HOPS];

  /* Since version 3. */
  bool is_from_worker; /* it entered in a batch that another process had loaded */
  const char *group;   /* of the collective that brought a received value */
  uint64_t sequence;   /* of that collective, or 0 */
  struct outcome outcome;

  /* Since version 4. */
  const char *host;
  const char *call;                       /* the op's arguments, as JSON, for `tfc repro` */
  uint32_t positions[FINDING_MAX_INPUTS]; /* of each input, among all that the op had */
  struct guilty_sample {
    bool has_row, has_index;
    uint64_t row, index; /* in the batch, and in the dataset */
    const char *files;   /* the batch's .npy files, as a pattern relative to the run folder */
  } sample;
  uint64_t epoch, batch; /* from 1, as Keras counts them; 0 if there is no such count */
};

record_codec wire_finding;

/* What was learnt of a warning after it was written. A later one replaces an earlier. */
struct warning_note {
  uint32_t warning;
  const char *text;
  uint64_t count;
  bool is_withdrawn;
};
record_codec wire_warning_note;

/* Whether two origins are one fault in the program: the same line, and either the same op or an
 * op and its own backward pass. */
bool finding_same_cause(const struct finding *a, const struct finding *b);

/* A candidate goes by the function that trapped, which is known once its stack is resolved. */
void candidate_take_name(struct finding *finding);

struct finding_style {
  bool colour;
  const char *directory;  /* paths inside it are shown relative to it */
  const char *run_folder; /* as it should be shown; NULL if nothing was saved */
  const char *who;        /* "rank 3: ", or NULL */
  bool is_live;           /* an unknown outcome will be told later */
};

/* "-Inf born in log at step 3 reached the loss" */
void text_add_headline(struct text *text, const struct finding *finding);
/* The explanation, and which op made the input that it is about. */
void text_add_cause(struct text *text, const struct finding *finding);
/* "poisoned since step 3, starting with 0.weight" */
void text_add_outcome(struct text *text, const struct outcome *outcome);
/* Several lines, in the manner of a compiler's error. */
void text_add_finding(struct text *text, const struct finding *finding,
                      const struct finding_style *style);
/* Starts a further line of a finding, such as "  next   ". */
void text_add_label(struct text *text, const char *label, const struct finding_style *style);

#endif
