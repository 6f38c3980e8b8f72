#include "report/debug/prompt.h"

#include "report/debug/interpreter.h"

#include <unistd.h>

/* A line that is too long is cut, to be refused. CR LF reads as a line and an empty one. */
static bool read_line(char line[LINE_MAX_BYTES + 2]) {
  size_t length = 0;
  int byte;
  while ((byte = getchar()) != EOF && byte != '\n' && byte != '\r')
    if (length > LINE_MAX_BYTES)
      line[LINE_MAX_BYTES] = '.';
    else if (byte)
      line[length++] = (char)byte;
  line[length] = '\0';
  return byte != EOF || length;
}

void prompt_loop(struct session *session) {
  char line[LINE_MAX_BYTES + 2];
  bool is_typed = isatty(STDIN_FILENO);
  if (is_typed && isatty(STDOUT_FILENO) && editor_loop(session))
    return;
  while (session->state == SESSION_OPEN) {
    fputs(is_typed ? PROMPT : "", stdout);
    fflush(stdout);
    if (!read_line(line)) {
      session->state = isatty(STDIN_FILENO) ? SESSION_EXITS : SESSION_DETACHES;
      return;
    }
    if (!is_typed && *skip_blanks(line))
      printf(PROMPT "%s\n", TEXT_OF(text_add_escaped, line));
    interpret(session, line);
  }
}
