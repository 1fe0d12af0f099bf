/* One line of JSON for each call that ends. */
#pragma once

#include "report/record.h"

/* Starts, moves or reopens the log: "-" is standard output and NULL is none. On the main thread.
 * If it fails it sets errno, and lines go where they went before. */
bool access_log_open(const char *path);

/* Waits briefly for lines that are not yet written. */
void access_log_close(void);

/* From any thread; never blocks. */
void access_log_write(const struct call_record *record);

/* How many lines could not be written. */
uint64_t access_log_dropped(void);
