#include "runtime/core/profiler.h"

#include "runtime/core/labels.h"
#include "runtime/io/new_file.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_TIMINGS 1000000

struct timing {
  const char *op, *scope;
  tfc_site site;
  tfc_phase phase;
  pid_t thread;
  int64_t start_ns, end_ns;
};

atomic_bool profiler_is_on;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  struct new_file file;
  struct timing *timings;
  size_t count; /* with those that did not fit */
  int64_t start_ns;
} profile;

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

tfc_status profiler_dispatch(const context *cx, const tfc_call *call) {
  struct timing timing = {
      call->op->name, call->scope, {"?", 0}, call->phase, (pid_t)syscall(SYS_gettid), now_ns(), 0};
  tfc_status status = tfc_dispatch(call);
  timing.end_ns = now_ns();
  if (cx->site)
    timing.site = *cx->site;
  pthread_mutex_lock(&lock);
  if (profile.timings && profile.count++ < MAX_TIMINGS)
    profile.timings[profile.count - 1] = timing;
  pthread_mutex_unlock(&lock);
  return status;
}

/* The file and the lock are the parent's. */
static void forget_in_child(void) {
  profiler_is_on = false;
  profile.timings = NULL;
  pthread_mutex_init(&lock, NULL);
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

static void start(context *cx, const char *path) {
  if (profile.timings) {
    fail(cx, TFC_ERROR_ARGUMENT, "the profiler is running; stop it first");
  } else if (!new_file_open(&profile.file, path, 0666)) {
    fail(cx, TFC_ERROR_FILE, "cannot write %.300s: %s", path, strerror(errno));
  } else if (!(profile.timings = allocate_record(cx, MAX_TIMINGS * sizeof *profile.timings))) {
    new_file_abandon(&profile.file);
  } else {
    profile.count = 0;
    profile.start_ns = now_ns();
    profiler_is_on = true;
    notify((tfc_event){.kind = TFC_EVENT_PROFILE_START});
  }
}

tfc_status tfc_profiler_start_at(const tfc_site *site, const char *path) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  context cx = CONTEXT(site);
  pthread_once(&once, watch_forks);
  pthread_mutex_lock(&lock);
  if (path)
    start(&cx, path);
  else
    fail_on_null(&cx, "the path");
  pthread_mutex_unlock(&lock);
  return context_end(&cx);
}

static void put_json_text(const char *text, FILE *out) {
  for (const unsigned char *at = (const unsigned char *)(text ? text : ""); *at; at++)
    if (*at < ' ' || *at == '"' || *at == '\\')
      fprintf(out, "\\u%04x", *at);
    else
      putc(*at, out);
}

/* By hand, as the host's locale may have a decimal comma. */
static void put_microseconds(const char *key, int64_t ns, FILE *out) {
  ns = ns > 0 ? ns : 0;
  fprintf(out, "\"%s\":%lld.%03d,", key, (long long)(ns / 1000), (int)(ns % 1000));
}

static void write_trace(FILE *out) {
  static const char *const phases[] = {"input", "forward", "backward", "optimizer"};
  size_t kept = profile.count < MAX_TIMINGS ? profile.count : MAX_TIMINGS;
  fprintf(out, "{\"otherData\":{\"dropped\":%zu},\"traceEvents\":[", profile.count - kept);
  for (size_t i = 0; i < kept; i++) {
    const struct timing *timing = &profile.timings[i];
    fprintf(out, "%s\n{\"ph\":\"X\",\"name\":\"%s\",\"cat\":\"%s\",\"pid\":%d,\"tid\":%d,",
            i ? "," : "", timing->op, phases[timing->phase], (int)getpid(), (int)timing->thread);
    put_microseconds("ts", timing->start_ns - profile.start_ns, out);
    put_microseconds("dur", timing->end_ns - timing->start_ns, out);
    fputs("\"args\":{\"scope\":\"", out);
    put_json_text(timing->scope, out);
    fputs("\",\"source\":\"", out);
    put_json_text(timing->site.file, out);
    fprintf(out, ":%d\"}}", timing->site.line);
  }
  fputs("]}\n", out);
}

tfc_status tfc_profiler_stop_at(const tfc_site *site) {
  context cx = CONTEXT(site);
  pthread_mutex_lock(&lock);
  if (profile.timings) {
    profiler_is_on = false;
    notify((tfc_event){.kind = TFC_EVENT_PROFILE_STOP});
    write_trace(profile.file.stream);
    if (!new_file_close(&profile.file, false))
      fail(&cx, TFC_ERROR_FILE, "cannot write %.300s: %s", profile.file.path, strerror(errno));
    free(profile.timings);
    profile.timings = NULL;
  } else {
    fail(&cx, TFC_ERROR_ARGUMENT, "the profiler is not running; start it first");
  }
  pthread_mutex_unlock(&lock);
  return context_end(&cx);
}
