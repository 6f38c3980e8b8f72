/* Checks, messages, profiling, TensorBoard summaries and checkpoints. tfc.h includes this, and its
 * rules for lifetimes and errors hold here. None of it needs the agent. */
#ifndef TFC_TOOLKIT_H
#define TFC_TOOLKIT_H

#include "tfc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Checks. One that fails prints the caller's line and what it saw to stderr, and sets the
 * thread's error to TFC_ERROR_CHECK. `message` may be NULL. On a GPU each waits for its values. */

/* int32 masks, for a tensor of any floating-point type. */
TFC_API tfc_tensor *tfc_is_nan_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_is_inf_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_is_finite_at(const tfc_site *site, tfc_tensor *x);
#define tfc_is_nan(...) tfc_is_nan_at(TFC_HERE, __VA_ARGS__)
#define tfc_is_inf(...) tfc_is_inf_at(TFC_HERE, __VA_ARGS__)
#define tfc_is_finite(...) tfc_is_finite_at(TFC_HERE, __VA_ARGS__)

TFC_API tfc_status tfc_assert_at(const tfc_site *site, bool condition, const char *source,
                                 const char *message);
/* No element of the int32 mask is 0. */
TFC_API tfc_status tfc_assert_all_at(const tfc_site *site, tfc_tensor *mask, const char *message);
/* Operands broadcast, and NaN equals nothing. */
TFC_API tfc_status tfc_assert_equal_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b,
                                       const char *message);
TFC_API tfc_status tfc_assert_finite_at(const tfc_site *site, tfc_tensor *x, const char *message);
/* The same check inside an expression: a view of `x` that passes gradients on, or NULL. */
TFC_API tfc_tensor *tfc_check_numerics_at(const tfc_site *site, tfc_tensor *x, const char *message);
#define tfc_assert(condition, message) tfc_assert_at(TFC_HERE, condition, #condition, message)
#define tfc_assert_all(...) tfc_assert_all_at(TFC_HERE, __VA_ARGS__)
#define tfc_assert_equal(...) tfc_assert_equal_at(TFC_HERE, __VA_ARGS__)
#define tfc_assert_finite(...) tfc_assert_finite_at(TFC_HERE, __VA_ARGS__)
#define tfc_check_numerics(...) tfc_check_numerics_at(TFC_HERE, __VA_ARGS__)

/* `axes` lists, with commas, a name, a size or "_" for each axis, after an optional "..." for any
 * number of leading ones. "" is a scalar. A name has one size in all the rules of a call. */
typedef struct tfc_shape_rule {
  const tfc_tensor *tensor;
  const char *axes;
} tfc_shape_rule;

TFC_API tfc_status tfc_assert_shapes_at(const tfc_site *site, const tfc_shape_rule *rules,
                                        size_t count);
/* tfc_assert_shapes({x, "batch,features"}, {y, "batch"}). In C++, call the function. */
#define tfc_assert_shapes(...)                                                                     \
  tfc_assert_shapes_at(TFC_HERE, (tfc_shape_rule[]){__VA_ARGS__},                                  \
                       sizeof((tfc_shape_rule[]){__VA_ARGS__}) / sizeof(tfc_shape_rule))

/* ---- Messages, on stderr ---- */

/* Prints the first and last `summarize` entries of each axis, or all with -1. Returns a view of
 * `x` that passes gradients on. */
TFC_API tfc_tensor *tfc_print_at(const tfc_site *site, tfc_tensor *x, const char *message,
                                 int summarize);
#define tfc_print(...) tfc_print_at(TFC_HERE, __VA_ARGS__)

typedef enum tfc_level { TFC_DEBUG, TFC_INFO, TFC_WARN, TFC_ERROR, TFC_FATAL } tfc_level;

/* Prints one line of up to 4 KB. TFC_FATAL counts as a failed check, and does not abort. */
TFC_API __attribute__((format(printf, 3, 4))) void
tfc_message_at(const tfc_site *site, tfc_level level, const char *format, ...);
#define tfc_message(...) tfc_message_at(TFC_HERE, __VA_ARGS__)
/* The lowest level that is printed; returns the old one. It starts as TFC_INFO plus the variable
 * TFC_MIN_LOG_LEVEL, or as TFC_DEBUG if TFC_MAX_VLOG_LEVEL is above 0. */
TFC_API tfc_level tfc_set_verbosity(tfc_level level);

/* ---- Profiling. Times the ops of all threads, a million at most, and writes them to `path` for
 * Perfetto. On a GPU they are the times to queue. The agent traces them too, whatever TFC_STEPS. */

TFC_API tfc_status tfc_profiler_start_at(const tfc_site *site, const char *path);
TFC_API tfc_status tfc_profiler_stop_at(const tfc_site *site);
#define tfc_profiler_start(...) tfc_profiler_start_at(TFC_HERE, __VA_ARGS__)
#define tfc_profiler_stop() tfc_profiler_stop_at(TFC_HERE)

/* ---- Summaries for TensorBoard. Text is UTF-8. Each is in the file when its call returns, and
 * threads may share a writer. ---- */

typedef struct tfc_summary tfc_summary;

/* Makes the folder, and a new event file in it. */
TFC_API tfc_summary *tfc_summary_open_at(const tfc_site *site, const char *folder);
TFC_API void tfc_summary_close(tfc_summary *writer);
TFC_API tfc_status tfc_summary_scalar_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                                         int64_t step, double value);
/* Of the finite elements. */
TFC_API tfc_status tfc_summary_histogram_at(const tfc_site *site, tfc_summary *writer,
                                            const char *tag, int64_t step, tfc_tensor *x);
/* [height, width, channels] in 0..1, with 1, 3 or 4 channels. A batch of up to 64 gives TAG/0... */
TFC_API tfc_status tfc_summary_image_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                                        int64_t step, tfc_tensor *x);
/* [frames] or [frames, channels], in -1..1. */
TFC_API tfc_status tfc_summary_audio_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                                        int64_t step, tfc_tensor *x, int frames_per_second);
/* Markdown. */
TFC_API tfc_status tfc_summary_text_at(const tfc_site *site, tfc_summary *writer, const char *tag,
                                       int64_t step, const char *text);
/* The ops between the parameters and `output`, in their name scopes. Call it before tfc_backward.
 */
TFC_API tfc_status tfc_summary_graph_at(const tfc_site *site, tfc_summary *writer,
                                        tfc_tensor *output);
/* The rows of [count, width], for the projector. `labels` has one for each, or is NULL. */
TFC_API tfc_status tfc_summary_embedding_at(const tfc_site *site, tfc_summary *writer,
                                            const char *tag, tfc_tensor *x,
                                            const char *const *labels);
#define tfc_summary_open(...) tfc_summary_open_at(TFC_HERE, __VA_ARGS__)
#define tfc_summary_scalar(...) tfc_summary_scalar_at(TFC_HERE, __VA_ARGS__)
#define tfc_summary_histogram(...) tfc_summary_histogram_at(TFC_HERE, __VA_ARGS__)
#define tfc_summary_image(...) tfc_summary_image_at(TFC_HERE, __VA_ARGS__)
#define tfc_summary_audio(...) tfc_summary_audio_at(TFC_HERE, __VA_ARGS__)
#define tfc_summary_text(...) tfc_summary_text_at(TFC_HERE, __VA_ARGS__)
#define tfc_summary_graph(...) tfc_summary_graph_at(TFC_HERE, __VA_ARGS__)
#define tfc_summary_embedding(...) tfc_summary_embedding_at(TFC_HERE, __VA_ARGS__)

/* ---- Checkpoints, as safetensors. List what belongs in one, then save or load it any number of
 * times. What is listed must outlive the list, and each name must be distinct. ---- */

typedef struct tfc_checkpoint tfc_checkpoint;
typedef tfc_tensor *tfc_model_fn(void *state, tfc_tensor *input);

TFC_API tfc_checkpoint *tfc_checkpoint_new_at(const tfc_site *site);
TFC_API void tfc_checkpoint_free(tfc_checkpoint *checkpoint);
TFC_API tfc_status tfc_checkpoint_add_parameters_at(const tfc_site *site,
                                                    tfc_checkpoint *checkpoint,
                                                    tfc_tensor *const *parameters, size_t count);
/* Its state, its counts and its settings, the rate among them. */
TFC_API tfc_status tfc_checkpoint_add_optimizer_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                                   const char *name, tfc_optimizer *optimizer);
TFC_API tfc_status tfc_checkpoint_add_rng_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                             const char *name, tfc_rng *rng);
/* Numbers of the program's own, such as its step. Check their range after a load. */
TFC_API tfc_status tfc_checkpoint_add_integers_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                                  const char *name, int64_t *values, size_t count);
/* Runs `model` once on a batch of float32 or int32, and notes its layers for `tfc convert`. */
TFC_API tfc_status tfc_checkpoint_set_model_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                               tfc_model_fn *model, void *state,
                                               tfc_tensor *example);
/* Whatever happens meanwhile, `path` holds the old file or the whole new one. */
TFC_API tfc_status tfc_checkpoint_save_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                          const char *path);
/* The file may hold more than is listed. If it is damaged or does not match, nothing changes. */
TFC_API tfc_status tfc_checkpoint_load_at(const tfc_site *site, tfc_checkpoint *checkpoint,
                                          const char *path);
#define tfc_checkpoint_new() tfc_checkpoint_new_at(TFC_HERE)
#define tfc_checkpoint_add_parameters(...) tfc_checkpoint_add_parameters_at(TFC_HERE, __VA_ARGS__)
#define tfc_checkpoint_add_optimizer(...) tfc_checkpoint_add_optimizer_at(TFC_HERE, __VA_ARGS__)
#define tfc_checkpoint_add_rng(...) tfc_checkpoint_add_rng_at(TFC_HERE, __VA_ARGS__)
#define tfc_checkpoint_add_integers(...) tfc_checkpoint_add_integers_at(TFC_HERE, __VA_ARGS__)
#define tfc_checkpoint_set_model(...) tfc_checkpoint_set_model_at(TFC_HERE, __VA_ARGS__)
#define tfc_checkpoint_save(...) tfc_checkpoint_save_at(TFC_HERE, __VA_ARGS__)
#define tfc_checkpoint_load(...) tfc_checkpoint_load_at(TFC_HERE, __VA_ARGS__)

#ifdef __cplusplus
}
#endif
#endif
