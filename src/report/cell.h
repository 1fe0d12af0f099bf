/* Names and quantities, fit to be shown. */
#pragma once

#include "base/authority.h"
#include "base/clock.h"

/* Returned by value, so that `cell_duration(wait).text` can stand among printf's arguments. */
struct cell {
    char text[AUTHORITY_TEXT_SIZE];
};

struct cell cell_printf(const char *format, ...) PRINTF_LIKE(1);
struct cell cell_count(uint64_t count, const char *noun); /* 1 call, 2 calls */

struct cell cell_text(const char *text);   /* others' text, escaped */
struct cell cell_duration(nanos duration); /* 40ms, 2.5s, 3m05s, 1h10m */
struct cell cell_size(uint64_t bytes);     /* 512B, 1.5KiB, 20.0MiB */
struct cell cell_rate(nanos interval);     /* 10/s, 30/min, 12/h */

/* A column's width once it holds this name too. A very long name shifts only its own row. */
int cell_widen(int width, const char *name);
