/*
 * Memory for libraries that cannot be told no. When the heap has nothing, it comes from a reserve
 * that is not resident until then. tests/core/test_resource_limits.py pins both uses.
 */
#pragma once

#include <stddef.h>

/* libcurl 7.88 corrupts its table of sockets if it cannot allocate an entry, and later divides by
 * zero. These lend it small blocks, so that a call fails at one of its large ones instead. */
void *reserve_malloc(size_t size);
void *reserve_calloc(size_t count, size_t size);
void *reserve_realloc(void *memory, size_t size);
void reserve_free(void *memory);

/* libev would end the process. This is its realloc, with a size of 0 to free: it lends blocks of
 * any size, and when the reserve is gone too, it waits for the heap. */
void *reserve_insist(void *memory, long size);
