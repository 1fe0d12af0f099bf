/* uthash with its tables in an arena: wherever an item is added, `arena` must be in scope. */
#pragma once

#include "config/arena.h"

#define uthash_malloc(size) arena_alloc(arena, size)
#define uthash_free(pointer, size) ((void)0)
#include <uthash.h>
