/* TFC_UNFUSE=1 runs op by op what XLA would compile and what Grappler would fuse or fold. It acts
 * only when a function runs, so graphs and saved models keep their attributes. TFE_Execute covers
 * a function that Python calls directly. A replay is unfused in the same way. */
#include "common/settings/options.h"
#include "hooks/tensorflow/abi/api.h"
#include "hooks/tensorflow/xla/scratch.h"

static bool unfusing(void) {
  return scratch_mode == SCRATCH_UNFUSED || (options_get()->unfuse && tf_watching());
}

TF_INTERPOSE(
    bool, xla_takes_call,
    "_ZNK10tensorflow16XlaKernelCreator15CanCreateKernelERKNS_22FunctionLibraryRuntimeERKSt"
    "10shared_ptrIKNS_14NodePropertiesEE",
    (void *creator, void *runtime, void *properties)) {
  return !unfusing() && real_xla_takes_call()(creator, runtime, properties);
}

TF_INTERPOSE(tf_status *, form_clusters,
             "_ZN10tensorflow22MarkForCompilationPass3RunERKNS_28GraphOptimizationPassOptionsE",
             (tf_status * result, void *pass, void *options)) {
  if (!unfusing())
    return real_form_clusters()(result, pass, options);
  *result = tf.ok;
  return result;
}

TF_INTERPOSE(bool, grappler_enabled,
             "_ZN10tensorflow8grappler20MetaOptimizerEnabledERKNS_11ConfigProtoE",
             (void *configuration)) {
  return !unfusing() && real_grappler_enabled()(configuration);
}
