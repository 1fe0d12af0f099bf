/* Short names for routes and buckets. They are stored, so the function must not change. */
#pragma once

#include <stdint.h>
#include <uthash.h>

/* The hash of what `hash` stands for, followed by these bytes. */
static inline uint32_t hash_more(uint32_t hash, const void *bytes, size_t size)
{
    unsigned more;
    HASH_FNV(bytes, size, more);
    return hash * 31 + more;
}
