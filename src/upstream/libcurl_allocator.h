/*
 * libcurl's allocator. Version 7.88 corrupts its table of sockets if it cannot allocate an entry,
 * and later divides by zero. So when the heap has nothing, small blocks come from a reserve, and a
 * call fails at one of its large ones instead.
 */
#pragma once

#include <stddef.h>

void *allocator_malloc(size_t size);
void *allocator_calloc(size_t count, size_t size);
void *allocator_realloc(void *memory, size_t size);
void allocator_free(void *memory);
