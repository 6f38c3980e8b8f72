#include "report/formats/screen.h"

#include "common/base/syntax.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define LINE_BYTES 8192
#define WIDEST_COLUMN 60

void say_raw(struct screen *screen, const char *text, size_t length) {
  if ((screen->is_cut |= screen->text.count + length > SCREEN_MAX_BYTES))
    return;
  screen->text.items =
      list_reserve(screen->text.items, &screen->text.capacity, screen->text.count + length + 1, 1);
  memcpy(screen->text.items + screen->text.count, text, length);
  screen->text.count += length;
}

static struct text format_safely(char escaped[LINE_BYTES], const char *format, va_list arguments) {
  char raw[LINE_BYTES];
  struct text message = TEXT_OVER(raw), line = text_over(escaped, LINE_BYTES);
  text_vaddf(&message, format, arguments);
  text_add_escaped(&line, raw);
  return line;
}

#define FORMAT_SAFELY(line, format)                                                                \
  char line##_buffer[LINE_BYTES];                                                                  \
  va_list arguments;                                                                               \
  va_start(arguments, format);                                                                     \
  struct text line = format_safely(line##_buffer, format, arguments);                              \
  va_end(arguments)

void say(struct screen *screen, const char *format, ...) {
  FORMAT_SAFELY(line, format);
  say_raw(screen, line.data, line.length);
  say_end(screen);
}

void say_part(struct screen *screen, const char *format, ...) {
  FORMAT_SAFELY(line, format);
  say_raw(screen, line.data, line.length);
}

void say_heading(struct screen *screen, const char *format, ...) {
  FORMAT_SAFELY(line, format);
  say_end(screen);
  say_style(screen, STYLE_BOLD);
  say_raw(screen, line.data, line.length);
  say_style(screen, STYLE_PLAIN);
  say_end(screen);
}

void say_end(struct screen *screen) {
  while (screen->text.count && screen->text.items[screen->text.count - 1] == ' ')
    screen->text.items[--screen->text.count] = '\0';
  say_raw(screen, "\n", 1);
}

void say_style(struct screen *screen, enum style style) {
  say_raw(screen, &(char){(char)style}, 1);
}

void screen_free(struct screen *screen) {
  free(screen->text.items);
  *screen = (struct screen){0};
}

static bool is_style(char byte) {
  return byte >= STYLE_BOLD && byte <= STYLE_PLAIN;
}

/* The length of "NaN" or "-inf" at `at`, as a whole word, or 0. */
static size_t non_finite_length(const char *at) {
  size_t sign = *at == '-' || *at == '+';
  bool is_named = !strncasecmp(at + sign, "nan", 3) || !strncasecmp(at + sign, "inf", 3);
  return is_named && word_length(at + sign) == 3 ? sign + 3 : 0;
}

static void write_line(const char *at, const char *end, FILE *out, bool colour) {
  static const char *const codes[] = {"",        "\033[1m",     "\033[2m",
                                      "\033[7m", "\033[30;43m", "\033[0m"};
  enum style style = STYLE_PLAIN;
  for (size_t length; at < end; at += length) {
    length = colour && style == STYLE_PLAIN ? non_finite_length(at) : 0;
    if (length) {
      fprintf(out, "\033[1;31m%.*s\033[0m", (int)length, at);
    } else if (is_style(*at)) {
      bool is_starred = *at == STYLE_MARKED || style == STYLE_MARKED;
      fputs(colour ? codes[(int)*at] : is_starred ? "*" : "", out);
      style = (unsigned char)*at;
      length = 1;
    } else {
      length = word_length(at) ? word_length(at) : 1;
      fwrite(at, 1, length, out);
    }
  }
  fputc('\n', out);
}

static size_t columns_of(const char *at, const char *end) {
  size_t columns = 0;
  for (; at < end; at++)
    columns += !is_style(*at) && (*at & 0xc0) != 0x80;
  return columns;
}

/* Returns how many more rows to show, or 0 to stop. */
static size_t ask_for_more(size_t page, int percent) {
  struct termios usual, raw;
  char key = 'q';
  if (tcgetattr(STDIN_FILENO, &usual))
    return SIZE_MAX;
  raw = usual;
  raw.c_lflag &= ~(ICANON | ECHO | ISIG);
  raw.c_cc[VMIN] = 1;
  raw.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  printf("-- %d%%: space for a page, Enter for a line, a for all, q to stop --", percent);
  fflush(stdout);
  while (read(STDIN_FILENO, &key, 1) == 1 && !strchr(" \n\raqQ\3\4", key))
    key = 'q';
  tcsetattr(STDIN_FILENO, TCSANOW, &usual);
  fputs("\r\033[K", stdout);
  return key == ' ' ? page : key == 'a' ? SIZE_MAX : key == '\n' || key == '\r';
}

static void write_pages(const struct screen *screen, FILE *out, bool colour, struct winsize size) {
  size_t page = size.ws_row > 2 && size.ws_col ? size.ws_row - 1U : SIZE_MAX, room = page;
  const char *start = screen->text.items, *at = start;
  for (const char *end; at && *at; at = end + (*end == '\n')) {
    if (!room && !(room = ask_for_more(page, (int)(100 * (at - start) / screen->text.count))))
      return;
    end = strchrnul(at, '\n');
    write_line(at, end, out, colour);
    size_t rows =
        page == SIZE_MAX || at == end ? 1 : (columns_of(at, end) + size.ws_col - 1) / size.ws_col;
    room -= rows < room ? rows : room;
  }
  if (screen->is_cut)
    fputs("(the output stops at 64 MiB; take a slice, or save the tensor with -w)\n", out);
}

void screen_write(const struct screen *screen, FILE *out, bool colour) {
  write_pages(screen, out, colour, (struct winsize){0});
}

void screen_show(const struct screen *screen, bool colour, bool pages) {
  struct winsize size = {0};
  if (pages)
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  write_pages(screen, stdout, colour, size);
  fflush(stdout);
}

void table_cell(struct table *table, const char *format, ...) {
  FORMAT_SAFELY(cell, format);
  *LIST_ADD(table->cells) = duplicate_string(cell.data);
}

void table_end_row(struct table *table) {
  *LIST_ADD(table->cells) = NULL;
}

void table_row(struct table *table, ...) {
  va_list cells;
  va_start(cells, table);
  for (const char *cell; (cell = va_arg(cells, const char *));)
    table_cell(table, "%s", cell);
  va_end(cells);
  table_end_row(table);
}

static void say_cell(struct screen *screen, const char *cell, size_t width, bool is_right) {
  size_t length = strlen(cell), columns = columns_of(cell, cell + length);
  int padding = columns < width ? (int)(width - columns) : 0;
  say_part(screen, "  %*s", is_right ? padding : 0, "");
  say_raw(screen, cell, length);
  say_part(screen, "%*s", is_right ? 0 : padding, "");
}

void say_table(struct screen *screen, struct table *table) {
  size_t widths[TABLE_MAX_COLUMNS] = {0}, column = 0, row = 0;
  LIST_EACH (cell, table->cells) {
    size_t width = *cell ? columns_of(*cell, *cell + strlen(*cell)) : 0;
    if (width > widths[column] && width <= WIDEST_COLUMN)
      widths[column] = width;
    column = *cell ? column + 1 : 0;
  }
  say_style(screen, STYLE_DIM);
  LIST_EACH (cell, table->cells) {
    if (*cell && (**cell || cell[1])) {
      say_cell(screen, *cell,
               (cell[1] && (*cell[1] || cell[2])) || table->right_aligned >> column & 1
                   ? widths[column]
                   : 0,
               table->right_aligned >> column & 1);
    } else if (!*cell) {
      if (!row++)
        say_style(screen, STYLE_PLAIN);
      say_end(screen);
    }
    column = *cell ? column + 1 : 0;
    free(*cell);
  }
  free((void *)table->cells.items);
}
