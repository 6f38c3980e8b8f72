/* Lets a thread that tfc has borrowed go back to its work by itself, in case tfc is killed. Each
 * call returns into a few instructions, which ask the kernel to restore the thread from a signal
 * frame. While tfc lives it stops the thread there, and restores it with ptrace. */
#ifndef REPORT_ATTACH_WAY_BACK_H
#define REPORT_ATTACH_WAY_BACK_H

#include "report/attach/target.h"

/* The instructions take the frame from rbx, and leave the call's result in rdi. */
#define WAY_BACK_CODE_BYTES 13

/* Sets `way_back` and `frame`, once the thread's state has been read. */
bool way_back_prepare(struct remote_thread *remote);

#endif
