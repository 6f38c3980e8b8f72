/* Line editing, history and completion, on libedit. */
#include "report/debug/prompt.h"

#ifndef TFC_WITH_EDIT
bool editor_loop(struct session *session) {
  (void)session;
  puts("(there is no line editing, as tfc was built without libedit-dev)");
  return false;
}
#else
#include "common/base/system.h"
#include "report/debug/completion.h"
#include "report/debug/interpreter.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HISTORY_LINES 1000
#define CHOICES_SHOWN 40

static struct {
  struct session *session;
  History *history;
  char prefix[LINE_MAX_BYTES + 1];   /* what was typed before Up was pressed */
  char recalled[LINE_MAX_BYTES + 1]; /* what Up or Down last put on the line */
  int age;                           /* of that entry, from 1; 0 for the prefix itself */
} editor;

static const char *prompt_text(EditLine *line) {
  (void)line;
  return PROMPT;
}

static void copy_line(EditLine *line, bool to_cursor, char text[LINE_MAX_BYTES + 1]) {
  const LineInfo *info = el_line(line);
  size_t length = (to_cursor ? info->cursor : info->lastchar) - info->buffer;
  length = length < LINE_MAX_BYTES ? length : LINE_MAX_BYTES;
  *(char *)mempcpy(text, info->buffer, length) = '\0';
}

/* The entry that is `age` old among those that start with the prefix, or NULL. */
static const char *find_in_history(int age) {
  HistEvent event;
  const char *newer = editor.prefix;
  for (int status = history(editor.history, &event, H_FIRST); age && status >= 0;
       status = history(editor.history, &event, H_NEXT))
    if (starts_with(event.str, editor.prefix) && strcmp(event.str, newer) != 0) {
      newer = event.str;
      age--;
    }
  return age ? NULL : newer;
}

static unsigned char recall(EditLine *line, int direction) {
  char text[LINE_MAX_BYTES + 1];
  copy_line(line, false, text);
  if (!editor.age || strcmp(text, editor.recalled) != 0) {
    COPY_STRING(editor.prefix, text);
    editor.age = 0;
  }
  const char *found = editor.age + direction >= 0 ? find_in_history(editor.age + direction) : NULL;
  if (!found)
    return CC_REFRESH_BEEP;
  editor.age += direction;
  COPY_STRING(editor.recalled, found);
  el_deletestr(line, el_cursor(line, LINE_MAX_BYTES));
  el_insertstr(line, editor.recalled);
  return CC_REFRESH;
}

static unsigned char recall_older(EditLine *line, int key) {
  (void)key;
  return recall(line, 1);
}

static unsigned char recall_newer(EditLine *line, int key) {
  (void)key;
  return recall(line, -1);
}

static void list_choices(const struct completion *completion) {
  size_t column = 0;
  putchar('\n');
  for (size_t i = 0; i < completion->choices.count && i < CHOICES_SHOWN; i++) {
    size_t length = strlen(completion->choices.items[i]) + 2;
    if (column && column + length > 80)
      putchar('\n'), column = 0;
    printf("%s  ", completion->choices.items[i]);
    column += length;
  }
  if (completion->choices.count > CHOICES_SHOWN)
    printf("and %zu more", completion->choices.count - CHOICES_SHOWN);
  putchar('\n');
  fflush(stdout);
}

static unsigned char complete_word(EditLine *line, int key) {
  (void)key;
  char text[LINE_MAX_BYTES + 1];
  copy_line(line, true, text);
  struct completion completion = complete(editor.session, text);
  size_t count = completion.choices.count, shared = 0;
  if (!count)
    return CC_REFRESH_BEEP;
  char *first = completion.choices.items[0], *last = completion.choices.items[count - 1];
  while (first[shared] && first[shared] == last[shared])
    shared++;
  while (shared > completion.typed && (first[shared] & 0xc0) == 0x80)
    shared--;
  bool lists = count > 1 && shared == completion.typed;
  if (lists) {
    list_choices(&completion);
  } else {
    size_t start = strlen(text) - completion.typed;
    first[shared] = '\0';
    el_insertstr(line, first + completion.typed);
    el_insertstr(line, count > 1 ? "" : start && text[start - 1] == '`' ? "`" : " ");
  }
  completion_free(&completion);
  return lists ? CC_REDISPLAY : CC_REFRESH;
}

static bool find_history_file(char path[PATH_MAX]) {
  const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
  if (!(is_set(state) ? join_path(path, state, "tfc/history")
                      : is_set(home) && join_path(path, home, ".local/state/tfc/history")))
    return false;
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';
  }
  return true;
}

static void bind_keys(EditLine *line) {
  static const char *const older[] = {"^P", "\033[A", "\033OA"}, *const newer[] = {"^N", "\033[B",
                                                                                   "\033OB"};
  el_set(line, EL_EDITOR, "emacs");
  el_set(line, EL_ADDFN, "tfc-complete", "Complete the word", complete_word);
  el_set(line, EL_ADDFN, "tfc-older", "Recall an older line that starts so", recall_older);
  el_set(line, EL_ADDFN, "tfc-newer", "Recall a newer line that starts so", recall_newer);
  el_set(line, EL_BIND, "^I", "tfc-complete", NULL);
  el_set(line, EL_BIND, "^R", "em-inc-search-prev", NULL);
  el_set(line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
  el_set(line, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
  for (size_t i = 0; i < ARRAY_LENGTH(older); i++) {
    el_set(line, EL_BIND, older[i], "tfc-older", NULL);
    el_set(line, EL_BIND, newer[i], "tfc-newer", NULL);
  }
}

static void interrupt(int number) {
  (void)number;
}

bool editor_loop(struct session *session) {
  char path[PATH_MAX], text[LINE_MAX_BYTES + 2];
  HistEvent event;
  if (!setlocale(LC_CTYPE, "") || MB_CUR_MAX == 1)
    setlocale(LC_CTYPE, "C.UTF-8");
  /* A bundled terminal library knows only the place where it was built. */
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo", 0);
  EditLine *line = el_init("tfc", stdin, stdout, stderr);
  if (!line || !(editor.history = history_init()))
    return false;
  bool has_file = find_history_file(path);
  editor.session = session;
  history(editor.history, &event, H_SETSIZE, HISTORY_LINES);
  history(editor.history, &event, H_SETUNIQUE, 1);
  if (has_file)
    history(editor.history, &event, H_LOAD, path);
  el_set(line, EL_PROMPT, prompt_text);
  el_set(line, EL_HIST, history, editor.history);
  el_set(line, EL_SIGNAL, 1);
  bind_keys(line);
  sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt}, NULL);
  while (session->state == SESSION_OPEN) {
    int count;
    editor.age = 0;
    const char *typed = el_gets(line, &count);
    if (!typed) {
      if (count >= 0 || errno != EINTR)
        session->state = isatty(STDIN_FILENO) && !count ? SESSION_EXITS : SESSION_DETACHES;
      putchar('\n');
      continue;
    }
    COPY_STRING(text, typed);
    text[strcspn(text, "\n")] = '\0';
    if (*skip_blanks(text) && history(editor.history, &event, H_ENTER, text) >= 0 && has_file)
      history(editor.history, &event, H_SAVE, path);
    interpret(session, text);
  }
  el_end(line);
  history_end(editor.history);
  return true;
}
#endif
