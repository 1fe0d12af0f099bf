#include "base/memory.h"

#include <mimalloc.h>

#if defined(WITH_MIMALLOC) && MI_MALLOC_VERSION < 210
/* Before 2.1, even a forced collection keeps pages whose delay nothing has seen run out. */
static void set_hurry(bool is_hurried)
{
    static long usual = -1;
    if (usual < 0)
        usual = mi_option_get(mi_option_decommit_delay);
    mi_option_set(mi_option_decommit_delay, is_hurried ? 0 : usual);
}
#else
#define set_hurry(is_hurried)
#endif

void memory_begin_giving_back(void)
{
    set_hurry(true);
}

void memory_end_giving_back(void)
{
#ifdef WITH_MIMALLOC /* a sanitizer brings its own allocator */
    mi_collect(true);
#endif
    set_hurry(false);
}
