/* Shows a profile, and those parts of it that the report shows too. */
#ifndef REPORT_FORMATS_PROFILE_H
#define REPORT_FORMATS_PROFILE_H

#include "report/formats/report.h"
#include "report/formats/screen.h"
#include "report/profile/profile.h"
#include "report/profile/straggler.h"

void say_whole_profile(struct screen *screen, struct profile *profile, size_t rows);
void say_pace(struct screen *screen, const struct ranks_pace *pace);
void say_warning(struct screen *screen, const struct growth *growth);
void say_shortage(struct screen *screen, struct profile *profile);
/* "out of memory on CPU:0 at step 3: matmul at train.c:89 asked for 1 GB, with 5 GB live" */
void text_add_shortage(struct text *text, struct profile *profile);
/* "float32[128, 256]", or nothing. */
void text_add_holder_example(struct text *text, const struct profile *profile,
                             const struct holder *holder);

/* Writes keys into an object that is open. */
void json_profile_keys(struct json *json, struct profile *profile, size_t rows);
void json_pace(struct json *json, const struct ranks_pace *pace);
void json_growth(struct json *json, const char *key, const struct growth *growth);
/* The key `warnings`, which is null if they were not looked for. */
void json_warnings(struct json *json, const struct summary *summary);

#endif
