#include "common/filter/python.h"

#include "common/base/log.h"
#include "common/base/system.h"
#include "common/values/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* It forks once, so that the watched program is left with no child to reap. It first answers with a
 * line, which is empty if all is well, and then with one byte for each tensor. */
static const char server[] =
    "import io, os, runpy, signal, sys, types\n"
    "if os.fork(): os._exit(0)\n"
    "signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
    "link = sys.stdin.buffer\n"
    "try:\n"
    "    import numpy\n"
    "    function = runpy.run_path(sys.argv[1])[sys.argv[2]]\n"
    "except BaseException as error:\n"
    "    os.write(0, ascii(error).encode()[:300] + b'\\n')\n"
    "    sys.exit()\n"
    "os.write(0, b'\\n')\n"
    "while line := link.readline():\n"
    "    step, phase, *sizes = line.split()\n"
    "    name, op, array = (link.read(int(size)) for size in sizes)\n"
    "    datum = types.SimpleNamespace(node_name=os.fsdecode(name), op_type=os.fsdecode(op),\n"
    "                                  step=int(step), phase=phase.decode())\n"
    "    os.write(0, b'1' if function(datum, numpy.load(io.BytesIO(array))) else b'0')\n";

struct python_filter {
  pthread_mutex_t lock;
  int socket;
  pid_t owner;
};

/* Without the agent, which would start the filter again. */
static char **plain_environment(void) {
  size_t count = 0, kept = 0;
  while (environ[count])
    count++;
  char **variables = calloc(count + 1, sizeof *variables);
  for (size_t i = 0; variables && i < count; i++)
    if (!starts_with(environ[i], "TFC_") && !starts_with(environ[i], "LD_PRELOAD="))
      variables[kept++] = environ[i];
  return variables;
}

static int spawn(const char *path, const char *function, int socket) {
  const char *python = starts_with(base_name(program_invocation_name), "python")
                           ? program_invocation_name
                           : "python3";
  const char *arguments[] = {python, "-c", server, path, function, NULL};
  char **variables = plain_environment();
  posix_spawn_file_actions_t actions;
  pid_t pid;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  int error = variables ? posix_spawnp(&pid, python, &actions, NULL, (char **)arguments, variables)
                        : ENOMEM;
  if (!error)
    waitpid(pid, NULL, 0);
  posix_spawn_file_actions_destroy(&actions);
  free((void *)variables);
  return error;
}

struct python_filter *python_filter_start(const char *path, const char *function,
                                          struct text *error) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets)) {
    text_add(error, strerror(errno));
    return NULL;
  }
  int failure = spawn(path, function, sockets[1]);
  char letter = 0;
  close(sockets[1]);
  while (!failure && read_all(sockets[0], &letter, 1) == 1 && letter != '\n')
    text_addf(error, "%c", letter);
  struct python_filter *filter = letter == '\n' && !error->length ? malloc(sizeof *filter) : NULL;
  if (filter) {
    *filter = (struct python_filter){PTHREAD_MUTEX_INITIALIZER, sockets[0], getpid()};
    return filter;
  }
  if (!error->length)
    text_addf(error, "python3 did not start (%s)",
              failure ? strerror(failure) : "it ended at once");
  close(sockets[0]);
  return NULL;
}

static bool send_all(int socket, const void *bytes, size_t size) {
  for (ssize_t sent; size; size -= sent, bytes = (const char *)bytes + sent)
    if ((sent = TEMP_FAILURE_RETRY(send(socket, bytes, size, MSG_NOSIGNAL))) <= 0)
      return false;
  return true;
}

enum truth python_filter_ask(struct python_filter *filter, const struct filter_subject *subject) {
  struct dense dense = {subject->data_dtype, subject->rank, .data = subject->data};
  const char *name = subject->name ? subject->name : "", *op = subject->op ? subject->op : "";
  struct npy_file npy;
  char head[128], answer = 0;
  if (subject->rank)
    memcpy(dense.shape, subject->shape, subject->rank * sizeof *dense.shape);
  if (filter->owner != getpid() || !npy_encode(&npy, &dense))
    return TRUTH_UNKNOWN;
  snprintf(head, sizeof head, "%" PRIu64 " %s %zu %zu %zu\n", subject->step,
           phase_name(subject->phase), strlen(name), strlen(op), npy.header_bytes + npy.data_bytes);
  pthread_mutex_lock(&filter->lock);
  int socket = filter->socket;
  if (socket >= 0 &&
      !(send_all(socket, head, strlen(head)) && send_all(socket, name, strlen(name)) &&
        send_all(socket, op, strlen(op)) && send_all(socket, npy.header, npy.header_bytes) &&
        send_all(socket, npy.data, npy.data_bytes) && read_all(socket, &answer, 1) == 1)) {
    log_message(LOG_WARNING, "the Python filter has failed, and passes no tensor from now on");
    close(socket);
    filter->socket = -1;
  }
  pthread_mutex_unlock(&filter->lock);
  free(npy.widened);
  return answer == '1' ? TRUTH_YES : TRUTH_NO;
}

void python_filter_stop(struct python_filter *filter) {
  if (filter && filter->socket >= 0)
    close(filter->socket);
  free(filter);
}
