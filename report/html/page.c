#include "report/html/page.h"

#include "common/settings/options.h"
#include "report/formats/profile.h"
#include "report/html/magnitude_map.h"
#include "report/html/timeline.h"

#include <math.h>
#include <string.h>

#define MAX_POINTS 600
#define ROWS 12

/* The files of this folder, which the Makefile embeds. */
extern const char page_html[], page_css[], page_js[];

struct charts {
  struct profile profile;
  struct magnitude_map map;
  struct timeline timeline;
};

static void take_magnitude(const struct magnitude *sample, void *charts) {
  magnitude_map_take(&((struct charts *)charts)->map, sample);
}

static void take_event(const struct timed_event *event, void *charts) {
  timeline_take(&((struct charts *)charts)->timeline, event);
}

static void take_device_work(const struct traced_device_work *work, void *charts) {
  timeline_take_device_work(&((struct charts *)charts)->timeline, work);
}

/* Each point is the mean of a few steps, so that one loss that is not finite shows. */
static void write_steps(struct json *json, const struct steps *steps) {
  enum { STEP, TIME, LOSS };
  size_t width = steps->all.count / MAX_POINTS + 1;
  json_open(json, "steps", '{');
  for (int series = STEP; series <= LOSS; series++) {
    json_open(json, (const char *[]){"step", "ns", "loss"}[series], '[');
    for (size_t first = 0; first < steps->all.count; first += width) {
      double sum = 0, count = 0;
      for (size_t i = first; i < first + width && i < steps->all.count; i++) {
        const struct timed_step *step = &steps->all.items[i];
        bool is_known = series == LOSS ? step->has_loss : !step->made_finding;
        count += is_known;
        sum += series != LOSS   ? (double)(step->end_ns - step->start_ns)
               : step->has_loss ? step->loss
                                : 0;
      }
      if (series == STEP)
        json_count(json, NULL, steps->all.items[first].step);
      else if (count > 0)
        json_rounded(json, NULL, sum / count);
      else
        json_null(json, NULL);
    }
    json_close(json, ']');
  }
  json_close(json, '}');
}

static bool is_vouched_for(const struct summary *summary) {
  bool has_gap = !summary->complete || !summary->ops_seen || *TEXT_OF(text_add_doubt, summary);
  LIST_EACH (process, summary->run->processes) {
    has_gap |= process->unwatched.count || process->exception.type;
  }
  return !has_gap && !(summary->origins.count && summary->origins.items[0]->escaped);
}

static void write_data(FILE *out, const struct summary *summary, struct charts *charts) {
  struct json json = {out, .is_compact = true, .is_brief = true};
  json_open(&json, NULL, '{');
  json_string(&json, "verdict", TEXT_OF(text_add_verdict, summary));
  json_string(&json, "command", charts->profile.process->info.command);
  json_string(&json, "directory", charts->profile.process->info.directory);
  json_bool(&json, "is_vouched_for", is_vouched_for(summary));
  json_count(&json, "finding_count", summary->findings.count);
  json_count(&json, "harmless_count", summary->harmless_count);
  json_count(&json, "process_count", summary->run->processes.count);
  report_json(&json, "report", summary);
  json_open(&json, "profile", '{');
  json_profile_keys(&json, &charts->profile, ROWS);
  json_close(&json, '}');
  write_steps(&json, &charts->profile.steps);
  magnitude_map_write(&charts->map, &json, charts->profile.process);
  timeline_write(&charts->timeline, &json);
  json_close(&json, '}');
}

static void fill_template(FILE *out, const struct summary *summary, struct charts *charts) {
  const char *at = page_html;
  for (const char *mark; (mark = strstr(at, "{{")); at = strstr(mark, "}}") + 2) {
    fwrite(at, 1, mark - at, out);
    if (starts_with(mark, "{{data"))
      write_data(out, summary, charts);
    else if (starts_with(mark, "{{verdict")) /* which has none of the user's text */
      fputs(TEXT_OF(text_add_verdict, summary), out);
    else
      fputs(starts_with(mark, "{{style") ? page_css : page_js, out);
  }
  fputs(at, out);
}

void report_html(FILE *out, struct summary *summary, struct process *process) {
  static struct charts charts;
  const struct finding *finding = NULL;
  for (size_t i = 0; i < summary->findings.count && !finding; i++)
    finding = summary->findings.items[i]->process == process ? &summary->findings.items[i]->finding
                                                             : NULL;
  profile_open(&charts.profile, process, RANGE_ALL);
  magnitude_map_start(&charts.map, charts.profile.index.steps, finding);
  timeline_start(&charts.timeline, &charts.profile, finding);
  profile_measure(&charts.profile,
                  (struct profile_request){take_magnitude, take_event, take_device_work, &charts});
  summary_find_growth(summary, &charts.profile.growth);
  fill_template(out, summary, &charts);
  profile_free(&charts.profile);
}
