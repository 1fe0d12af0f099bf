/*
 * What has been learnt about names, within a bound: when it is full, the name unused for longest
 * makes way. Values are copied in and out, and any thread may call these.
 */
#pragma once

#include "base/common.h"

#include <pthread.h>

struct memo {
    size_t value_size;
    unsigned most;
    void (*release)(const void *value); /* for values that own something; else NULL */
    pthread_mutex_t lock;
    struct memo_entry *entries; /* least recently used first */
};

#define MEMO_INITIALIZER(value_type, most_names)                                                   \
    {                                                                                              \
        .value_size = sizeof(value_type), .most = (most_names), .lock = PTHREAD_MUTEX_INITIALIZER  \
    }

/* False, and `value` is left alone, if the name is not known. */
bool memo_read(struct memo *memo, const char *name, void *value);
/* Returns whether the name is new. For lack of memory it may be forgotten at once. */
bool memo_write(struct memo *memo, const char *name, const void *value);
void memo_clear(struct memo *memo);
