/* libunwind tests an address by writing it to a pipe that it keeps open. A host that closes its
 * descriptors would get the pipe's numbers for its own files, which libunwind would then read,
 * write and close. So it is given a pipe that is only pretended. */
#ifndef SYMBOLIZE_NO_PIPE_H
#define SYMBOLIZE_NO_PIPE_H

/* Call before its first use. */
void take_away_pipe(void *libunwind);

#endif
