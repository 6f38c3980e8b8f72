/* The Yama security module can forbid ptrace, and so `tfc attach`. */
#ifndef REPORT_ATTACH_YAMA_H
#define REPORT_ATTACH_YAMA_H

/* kernel.yama.ptrace_scope, from 0 to 3. It is 0 on a kernel without Yama. */
int yama_scope(void);
/* What to do about that scope, or NULL if it lets this user attach. */
const char *yama_remedy(int scope);

#endif
