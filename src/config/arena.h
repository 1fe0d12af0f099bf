/* Memory that is freed all at once. A null pointer is an empty arena. */
#pragma once

#include "base/common.h"

struct arena;

/* Zeroed; NULL for lack of memory. */
void *arena_alloc(struct arena **arena, size_t size);
char *arena_printf(struct arena **arena, const char *format, ...) PRINTF_LIKE(2);
void arena_free(struct arena *arena);
