/*
 * The daemon's log, on standard error. Writing never blocks, and control bytes and invalid UTF-8
 * are escaped, so a message may quote others' text. It must not quote paths, queries or secrets.
 */
#pragma once

#include "base/clock.h"
#include "base/common.h"

#include <stdatomic.h>
#include <syslog.h> /* the priorities */

/* If so, a line that starts with "<N>" has priority N. */
bool stderr_is_journal(void);

/* A line starts with the program's name; after this, with its priority if standard error is the
 * journal, and otherwise with the time. Call it, and the next, before any thread starts. */
void log_as_daemon(void);

/* Leaves out lines less urgent than this; at first, LOG_INFO. */
void log_set_threshold(int priority);

void log_line(int priority, const char *format, ...) PRINTF_LIKE(2);

/* One per kind of line that traffic can cause; a zeroed static one is ready. */
struct log_throttle {
    _Atomic nanos next_at;
    atomic_uint skipped;
};

/* As log_line, but a flood becomes a few lines a second that say how many were left out. */
void log_throttled(struct log_throttle *throttle, int priority, const char *format, ...)
    PRINTF_LIKE(3);

/* Waits briefly for lines that are not yet written. */
void log_flush(void);
