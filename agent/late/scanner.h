/* Scans on a device, whose verdicts come later. agent/cuda implements this. */
#ifndef AGENT_LATE_SCANNER_H
#define AGENT_LATE_SCANNER_H

#include "agent/scan/digest.h"

#define SCANNER_MAX_WITNESSES 8
/* An order takes a card, and one more for each witness. No op may take more than this. */
#define SCANNER_MAX_CARDS 8192

/* Its views are those of a queued op, which have digests. */
struct scan_order {
  struct agent_view *subject;
  /* Inputs that are examined too if the subject is not finite. */
  struct agent_view *witnesses[SCANNER_MAX_WITNESSES];
  uint8_t witness_count;
  bool is_elementwise; /* the witnesses are read at the subject's first bad elements */
  bool is_thorough;    /* examine at once: for a subject that is likely not to be finite */
  bool may_keep;       /* the operands of a birth may be copied */
};

/* The scans of one op, on one stream. */
struct scan_batch {
  struct board *board;
  void *stream;
  bool entered_context;
  bool has_failed; /* so has the device, and some verdicts will never come */
  uint64_t first_card;
  uint32_t card_count, order_count, finished_count, finished_cards;
  struct scan_order *orders;
};

/* Gets ready to scan on the view's stream. If that cannot be done, it warns and returns false. */
bool scanner_open(struct scan_batch *batch, const struct agent_view *view);
/* Needs LOCK_LATE, since batches must be released in this order. False if there is no room yet. */
bool scanner_reserve(struct scan_batch *batch);
void scanner_launch(struct scan_batch *batch);
void scanner_close(struct scan_batch *batch);

/* Copies memory of the view's device to the host, once the view's stream has got that far. */
bool scanner_fetch(const struct agent_view *view, const void *from, void *to, size_t bytes);

/* The rest only read host memory, so they work after the driver has shut down. */
bool scanner_is_done(struct scan_batch *batch);
/* Fills in notes and digests. A subject whose scan was lost gets neither. */
void scanner_read(struct scan_batch *batch);
/* After this, snapshots are no longer valid. */
void scanner_release(const struct scan_batch *batch);

#endif
