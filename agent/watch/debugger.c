#include "agent/watch/debugger.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "agent/trace/clock.h"
#include "agent/trace/store.h"
#include "agent/watch/kept.h"
#include "common/base/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define ASK_EVERY_NS 50000000

static atomic_bool is_attached;
static struct {
  struct debug_order order, incoming;
  struct debug_news news;
  struct filter *until, *keep;
  uint64_t findings_before, asked_ns;
  bool wants_quit;
} session;

bool debugger_is_attached(void) {
  return is_attached;
}

static int connect_to_debugger(void) {
  struct sockaddr_un address;
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), status = -1;
  if (fd < 0)
    return -1;
  if (link_address(&address, options_get()->debug_socket))
    while ((status = connect(fd, (struct sockaddr *)&address, sizeof address)) && errno == EINTR)
      continue;
  if (!status && link_peer_is_same_user(fd))
    return fd;
  close(fd);
  return -1;
}

static void replace_filter(struct filter **filter, char *source) {
  struct syntax_error error = {0};
  source[DEBUG_MAX_FILTER_BYTES - 1] = '\0';
  filter_free(*filter);
  *filter =
      *source
          ? filter_parse(source, (struct filter_context){.directory = recording.directory}, &error)
          : NULL;
  if (error.at)
    COPY_STRING(session.news.complaint, error.message);
}

/* Returns false if the order cannot be followed. */
static bool take_run_order(void) {
  session.order = session.incoming;
  session.news.passed_op = 0;
  session.news.complaint[0] = '\0';
  session.findings_before = process_totals->findings;
  replace_filter(&session.until, session.order.until);
  replace_filter(&session.keep, session.order.keep);
  return !session.news.complaint[0];
}

static bool send_values(int fd, struct tensor_key key) {
  const struct dense *dense = kept_find(key);
  if (!dense)
    return link_send(fd, &(struct dense){0}, sizeof *dense);
  return link_send(fd, dense, sizeof *dense) && link_send(fd, dense->data, dense_bytes(dense));
}

/* Returns the command that ended the talk, or -1 if the debugger has gone. */
static int converse(int fd) {
  struct debug_news *news = &session.news;
  bool is_open = link_send(fd, news, sizeof *news);
  while (is_open && link_receive(fd, &session.incoming, sizeof session.incoming)) {
    enum debug_command command = session.incoming.command;
    if (command == DEBUG_FETCH) {
      is_open = send_values(fd, session.incoming.key);
    } else if (command == DEBUG_PAUSE || (command == DEBUG_RUN && !take_run_order())) {
      news->event = news->event == DEBUG_RUNNING ? DEBUG_AFTER_OP : news->event;
      is_open = link_send(fd, news, sizeof *news);
    } else {
      return command;
    }
  }
  return -1;
}

static void tell(enum debug_event event, uint64_t step, uint64_t op_id) {
  struct debug_news *news = &session.news;
  news->version = DEBUG_LINK_VERSION;
  news->event = event;
  news->rank = recording.rank;
  news->pid = getpid();
  news->step = step;
  news->op_id = op_id;
  news->unkept_count = kept_losses();
  COPY_STRING(news->folder, store_folder());
  int fd = connect_to_debugger(), command = fd < 0 ? -1 : converse(fd);
  if (fd >= 0)
    close(fd);
  session.asked_ns = trace_now();
  session.wants_quit = command == DEBUG_QUIT && event != DEBUG_ENDING;
  if (command < 0 && event != DEBUG_STARTING)
    log_message(LOG_INFO, "the debugger has gone; the program carries on");
  is_attached = command == DEBUG_GO_ON || command == DEBUG_RUN;
  if (!is_attached)
    kept_clear();
}

static void leave(void) {
  bool wants_quit = session.wants_quit;
  session.wants_quit = false;
  lock_drop(LOCK_DEBUGGER);
  if (!wants_quit)
    return;
  fcloseall();
  lifecycle_exit(ENDING_EXIT, 0);
}

void debugger_start(void) {
  if (options_get()->debug_socket[0])
    tell(DEBUG_STARTING, process_totals->steps, 0);
}

void debugger_wait(void) {
  if (!is_attached)
    return;
  lock_take(LOCK_DEBUGGER);
  lock_drop(LOCK_DEBUGGER);
}

bool debugger_examine(struct sample *sample, bool is_new) {
  if (!is_attached)
    return false;
  lock_take(LOCK_DEBUGGER);
  struct debug_news *news = &session.news;
  bool is_wanted = is_attached && (!session.keep || sample_passes(sample, session.keep));
  /* `run -t N` shows only its last step. */
  bool is_shown = session.until || session.order.steps <= 1;
  bool is_kept = is_wanted && is_shown && session.order.keep_bytes &&
                 kept_add(sample, session.order.keep_bytes, !news->passed_op);
  bool is_earliest = !news->passed_op || sample->key.op_id < news->passed_op;
  if (is_wanted && is_new && session.until && is_earliest && sample_passes(sample, session.until)) {
    news->passed_op = sample->key.op_id;
    news->passed_slot = sample->key.slot;
  }
  lock_drop(LOCK_DEBUGGER);
  return is_kept;
}

static bool enter(void) {
  if (lock_any_held() || !(is_attached || options_get()->debug_socket[0]))
    return false;

  lock_take(LOCK_DEBUGGER);
  return true;
}

void debugger_op_ended(const struct agent_op *op) {
  if (!enter())
    return;
  if (is_attached && session.order.ops && !--session.order.ops)
    tell(DEBUG_AFTER_OP, op->step, op->id);
  else if (is_attached && trace_now() > session.asked_ns + ASK_EVERY_NS)
    tell(DEBUG_RUNNING, op->step, op->id);
  leave();
}

void debugger_step_ended(uint64_t step) {
  if (!enter())
    return;
  bool has_found =
      session.order.until_finding && process_totals->findings > session.findings_before;
  bool has_counted = session.order.steps && !--session.order.steps;
  if (is_attached && (has_counted || has_found || session.news.passed_op))
    tell(DEBUG_AFTER_STEP, step, last_op_id());
  kept_clear();
  leave();
}

void debugger_finish(void) {
  if (!is_attached)
    return;
  lock_take(LOCK_DEBUGGER);
  tell(DEBUG_ENDING, process_totals->steps, last_op_id());
  is_attached = false;
  lock_drop(LOCK_DEBUGGER);
}

void debugger_forget(void) {
  is_attached = false;
  kept_abandon();
  session.until = session.keep = NULL;
  session.news.passed_op = 0;
}
