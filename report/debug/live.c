#include "report/debug/live.h"

#include "common/base/log.h"
#include "common/base/system.h"
#include "report/base/memory.h"
#include "report/cli/cli.h"
#include "report/cli/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MS 50
#define GRACE_MS 3000

static volatile sig_atomic_t interrupts;

static void count_interrupt(int number) {
  (void)number;
  interrupts++;
}

/* Only the user can enter the folder, and both ends check each other's user too. */
static bool listen_privately(struct live *live) {
  const char *folders[] = {getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"), "/tmp"};
  struct sockaddr_un address;
  char path[PATH_MAX];
  for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
    if (!folders[i] || folders[i][0] != '/' || strlen(folders[i]) > sizeof address.sun_path - 32)
      continue;
    snprintf(live->socket_folder, sizeof live->socket_folder, "%s/tfc-debug-XXXXXX", folders[i]);
    if (!mkdtemp(live->socket_folder))
      continue;
    join_path(path, live->socket_folder, "socket");
    link_address(&address, path);
    live->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return live->listener >= 0 &&
           !bind(live->listener, (struct sockaddr *)&address, sizeof address) &&
           !listen(live->listener, SOMAXCONN) && !setenv("TFC_DEBUG_SOCKET", path, 1);
  }
  return false;
}

static void stop_listening(struct live *live) {
  char path[PATH_MAX];
  if (live->listener < 0)
    return;
  close(live->listener);
  live->listener = -1;
  if (join_path(path, live->socket_folder, "socket"))
    unlink(path);
  rmdir(live->socket_folder);
}

static void hang_up(struct live *live) {
  if (live->link >= 0)
    close(live->link);
  live->link = -1;
}

static void send_command(int link, enum debug_command command) {
  static struct debug_order order;
  order.command = command;
  link_send(link, &order, sizeof order);
}

static bool receive_news(int link, struct debug_news *news) {
  if (!link_receive(link, news, sizeof *news) || news->version != DEBUG_LINK_VERSION)
    return false;
  news->folder[sizeof news->folder - 1] = news->complaint[sizeof news->complaint - 1] = '\0';
  return true;
}

static bool is_debugged(struct live *live, const struct debug_news *news) {
  if (live->pid && process_start_ticks((pid_t)live->pid) != live->start_ticks)
    live->pid = 0;
  if (news->event == DEBUG_STARTING && !live->pid && news->rank == live->rank) {
    if (live->skipped) {
      live->skipped--;
      return false;
    }
    live->pid = news->pid;
    live->start_ticks = process_start_ticks((pid_t)news->pid);
  }
  return news->pid == live->pid;
}

/* Leaves `link` open if the program has paused. */
static void answer_call(struct live *live) {
  static struct debug_news news;
  int link = accept4(live->listener, NULL, NULL, SOCK_CLOEXEC);
  if (link < 0)
    return;
  bool is_paused = link_peer_is_same_user(link) && receive_news(link, &news);
  if (is_paused && !is_debugged(live, &news)) {
    send_command(link, DEBUG_DETACH);
    is_paused = false;
  } else if (is_paused && news.event == DEBUG_RUNNING) {
    bool wants_pause = interrupts;
    send_command(link, wants_pause ? DEBUG_PAUSE : DEBUG_GO_ON);
    is_paused = wants_pause && receive_news(link, &news);
  }
  if (is_paused) {
    live->link = link;
    live->news = news;
  } else
    close(link);
}

static void reap(struct live *live) {
  int status;
  if (live->child && waitpid(live->child, &status, WNOHANG) == live->child) {
    live->status = command_status(status);
    live->child = 0;
  }
}

/* The first Ctrl-C asks for a pause, if one can come. Later ones go to the program. */
static void wait_for_pause(struct live *live) {
  struct sigaction previous;
  sigaction(SIGINT, &(struct sigaction){.sa_handler = count_interrupt}, &previous);
  interrupts = 0;
  for (int seen = 0; live->link < 0 && live->child; reap(live)) {
    for (; seen < interrupts; seen++)
      if (!seen && live->pid)
        log_message(LOG_INFO, "pausing after the next op; Ctrl-C again interrupts the program");
      else
        kill(-live->child, SIGINT);
    if (poll(&(struct pollfd){live->listener, POLLIN, 0}, 1, POLL_MS) > 0)
      answer_call(live);
  }
  sigaction(SIGINT, &previous, NULL);
  if (!live->child && live->link < 0)
    command_close_run(&live->launch);
}

static int spawn(struct live *live, char **command) {
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_t actions;
  signal(SIGCHLD, SIG_DFL);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  int error = posix_spawnp(&live->child, command[0], &actions, &attributes, command, environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  return error ? command_refuse(command[0], error) : EXIT_DONE;
}

int live_start(struct live *live, char **command) {
  live->listener = live->link = -1;
  int status = command_prepare(&live->launch, command[0]);
  if (status == EXIT_DONE && !listen_privately(live))
    status = cli_error("cannot make the debugger's socket: %s; set TMPDIR to a folder that you can "
                       "write",
                       strerror(errno));
  if (status == EXIT_DONE)
    status = spawn(live, command);
  if (status == EXIT_DONE)
    wait_for_pause(live);
  else
    stop_listening(live);
  return status;
}

void live_run(struct live *live, struct debug_order *order) {
  bool is_last = live->news.event == DEBUG_ENDING;
  order->command = is_last ? DEBUG_DETACH : DEBUG_RUN;
  fflush(stdout);
  /* The agent closes the link when it resumes, so a reply means that it refused. */
  if (link_send(live->link, order, sizeof *order) && receive_news(live->link, &live->news))
    return;
  hang_up(live);
  live->pid = is_last ? 0 : live->pid;
  wait_for_pause(live);
}

bool live_fetch(struct live *live, struct tensor_key key, struct dense *dense) {
  static struct debug_order order = {.command = DEBUG_FETCH};
  order.key = key;
  if (live->link < 0 || !link_send(live->link, &order, sizeof order) ||
      !link_receive(live->link, dense, sizeof *dense) || !dense->dtype || dense->rank > MAX_RANK)
    return false;
  void *data = allocate(dense_bytes(dense));
  dense->data = data;
  if (link_receive(live->link, data, dense_bytes(dense)))
    return true;
  free(data);
  return false;
}

/* The process being debugged ends cleanly by itself. A launcher or other ranks may need a signal.
 */
static void end_program(struct live *live) {
  static const int signals[] = {SIGTERM, SIGKILL};
  pid_t group = live->child;
  for (size_t i = 0; i < ARRAY_LENGTH(signals) && group; i++) {
    bool is_waiting = true;
    for (int waited = 0; waited < GRACE_MS && is_waiting; waited += POLL_MS / 5) {
      poll(NULL, 0, POLL_MS / 5);
      reap(live);
      is_waiting = i ? live->child : process_start_ticks((pid_t)live->pid) == live->start_ticks;
    }
    if (!i || live->child)
      kill(-group, signals[i]);
  }
}

int live_finish(struct live *live, bool ends_program) {
  ends_program &= live->link >= 0 && live->news.event != DEBUG_ENDING;
  fflush(stdout);
  if (live->link >= 0)
    send_command(live->link, ends_program ? DEBUG_QUIT : DEBUG_DETACH);
  hang_up(live);
  stop_listening(live);
  if (ends_program) {
    end_program(live);
    return EXIT_DONE;
  }
  live->pid = 0;
  if (live->child)
    wait_for_pause(live);
  return live->status;
}
