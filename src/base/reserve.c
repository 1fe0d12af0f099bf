#include "base/reserve.h"

#include "base/common.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    RESERVE_SIZE = 8 * 1024 * 1024, /* libev's arrays for some 50,000 sockets, as they grow */
    RETRY_MILLISECONDS = 10,
};

/* Precedes each block. */
struct header {
    _Alignas(max_align_t) size_t size;
    bool is_borrowed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct header reserve[RESERVE_SIZE / sizeof(struct header)];
static size_t used, loans;

static struct header *borrow(size_t size)
{
    size_t needed = 1 + howmany(size, sizeof *reserve);
    struct header *block = NULL;
    pthread_mutex_lock(&lock);
    if (needed <= COUNT_OF(reserve) - used) {
        block = &reserve[used];
        used += needed;
        loans++;
    }
    pthread_mutex_unlock(&lock);
    return block;
}

static void release(struct header *block)
{
    if (!block->is_borrowed) {
        free(block);
        return;
    }
    pthread_mutex_lock(&lock);
    if (--loans == 0)
        used = 0;
    pthread_mutex_unlock(&lock);
}

static void *allocate(size_t size)
{
    for (;;) {
        struct header *own = malloc(sizeof *own + size);
        struct header *block = own ? own : borrow(size);
        if (block) {
            *block = (struct header){.size = size, .is_borrowed = !own};
            return block + 1;
        }
        poll(NULL, 0, RETRY_MILLISECONDS);
    }
}

void *reserve_realloc(void *memory, long size)
{
    void *moved = size > 0 ? allocate((size_t)size) : NULL;
    if (memory) {
        struct header *former = (struct header *)memory - 1;
        if (moved)
            memcpy(moved, memory, MIN(former->size, (size_t)size));
        release(former);
    }
    return moved;
}
