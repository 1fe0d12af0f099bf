/* The error for a key that is misspelt or stands in the wrong place. */
#pragma once

#include "config/setting.h"

/* Fails the reading of a key that `table` lacks. */
bool reading_fail_unknown(const struct reading *reading, const struct setting *table);
