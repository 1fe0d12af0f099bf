/* The error for a key that is misspelt or stands in the wrong place. */
#pragma once

#include "config/setting.h"

enum {
    UNKNOWN_KEY_SIZE = 512
};

/* Says what is wrong with the key being read, which `table` lacks. */
void unknown_key_explain(const struct reading *reading, const struct setting *table,
                         char cause[UNKNOWN_KEY_SIZE]);
