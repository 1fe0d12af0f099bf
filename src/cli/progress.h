/*
 * The progress line of `run`. The command writes straight to the terminal, so the line cannot be
 * woven into its output; it gets the bottom row to itself, and the rows above scroll without it.
 */
#pragma once

#include "service/service.h"

enum {
    PROGRESS_SAMPLES = 8 /* the rate is taken over so many redraws */
};

struct progress_line {
    struct service *service; /* NULL while there is no progress line */
    int terminal;
    struct service_watch busy;
    ev_timer redraw;
    int rows, columns; /* of the terminal when the row was taken; 0 while it is not */

    struct sample {
        nanos time;
        uint64_t done;
    } samples[PROGRESS_SAMPLES];
    size_t oldest;
};

/* Does nothing unless standard error is a terminal. The line appears after the first call. */
void progress_start(struct progress_line *progress, struct service *service);

/* These two do nothing to a zeroed one. The first lasts until the next redraw; the second leaves
 * the cursor at the start of a line, for the summary. */
void progress_hide(struct progress_line *progress);
void progress_stop(struct progress_line *progress);
