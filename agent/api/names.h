/* Names and sites, as ids. An id stays valid for good, across fork too, and 0 means none. */
#ifndef AGENT_API_NAMES_H
#define AGENT_API_NAMES_H

#include "common/base/kinds.h"
#include <stdatomic.h>

typedef uint32_t agent_name;
typedef uint32_t agent_site;

/* Hashes the text, so keep the id if you need it for every op. NULL and "" give 0. */
agent_name agent_name_of(const char *text);
/* For text that the program may make anew in each step, such as a scope's name. It is cut at 255
 * bytes, and once there are thousands, their numbers are left out. */
agent_name agent_label_of(const char *label);
/* "" for 0, and for a name that is reserved but not resolved. */
const char *agent_text_of(agent_name name);
/* An id for text that is not known yet, such as a module path that needs the GIL. */
agent_name agent_name_reserve(void);
void agent_name_resolve(agent_name reserved, const char *text);

struct agent_frame {
  const void *return_address; /* native code; if NULL, the next three fields describe a script */
  const char *file;
  const char *function;
  uint32_t line;
  enum frame_role role;
  bool guessed;     /* the hook could not be sure of this line */
  const char *text; /* the line itself, if it is in no file, as in a notebook; else NULL */
};

#define AGENT_MAX_FRAMES 64

/* Set once there are too many stacks, as in a recursive model. From then on a site ends at the
 * user's innermost frame, and a key need tell no more apart. */
extern atomic_bool agent_sites_are_short;

/* A site is a call stack, innermost frame first, under a key that the hook makes cheaply (see
 * hash_combine). A stack that is too deep loses inner non-user frames first, then outer frames. */
agent_site agent_site_find(uint64_t key);
agent_site agent_site_add(uint64_t key, const struct agent_frame *frames, size_t count);
/* The same for frames of a script that were called from `caller`, which may be 0. */
agent_site agent_site_add_inside(uint64_t key, const struct agent_frame *frames, size_t count,
                                 agent_site caller);
/* The one-frame site of a return address into the user's native code. */
agent_site agent_site_of_address(const void *return_address);

/* The calling thread's native stack, from the frame that `return_address` leads to outwards. */
agent_site agent_site_of_stack(const void *return_address);

#endif
