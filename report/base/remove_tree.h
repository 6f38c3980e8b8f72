/* It is all in this header so that test programs which link nothing of report/ can use it too. */
#ifndef REPORT_BASE_REMOVE_TREE_H
#define REPORT_BASE_REMOVE_TREE_H

#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>

static inline int remove_visited(const char *path, const struct stat *status, int kind,
                                 struct FTW *position) {
  (void)status, (void)kind, (void)position;
  return remove(path);
}

/* Like rm -r: it follows no link. It stops at the first failure, with errno set. */
static inline bool remove_tree(const char *path) {
  enum { MOST_OPEN_FOLDERS = 8 };
  return !nftw(path, remove_visited, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

#endif
