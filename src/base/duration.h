/* Lengths of time as people and servers write them. */
#pragma once

#include "base/common.h"

/* Reads digits with an optional fraction. Returns what follows, or NULL if there are none. */
const char *decimal_read(const char *text, double *number);

/* Reads a whole text such as "day", "15min", "2 hours", "6m0s" or "12ms". */
bool duration_parse(const char *text, double *seconds);
