/* Memory for a caller that cannot be told no, as libev cannot. */
#pragma once

/*
 * As realloc, with a size of 0 to free. When the heap has nothing it draws on a reserve, which is
 * not resident until then; when that is gone too, it waits for the heap.
 */
void *reserve_realloc(void *memory, long size);
