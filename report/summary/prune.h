/* Bounds a launch's folders on this machine, by TFC_KEEP_PROCESSES and TFC_KEEP_SIZE. */
#ifndef REPORT_SUMMARY_PRUNE_H
#define REPORT_SUMMARY_PRUNE_H

/* `own_folder` is that of a process of the launch on this machine, and stays. */
void prune_launch(const char *own_folder);

#endif
