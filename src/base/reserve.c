#include "base/reserve.h"

#include "base/common.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>

enum {
    RESERVE_SIZE = 16 * KIB * KIB, /* twice libev's arrays for some 50,000 sockets, as they grow */
    SMALL_BLOCK = 512,
    RETRY_MILLISECONDS = 10,
};

/* Precedes each block that is lent, which has room for 2^scale more of its kind. */
struct loan {
    _Alignas(max_align_t) struct loan *next_free;
    unsigned scale;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct loan reserve[RESERVE_SIZE / sizeof(struct loan)], *returned[32];
static size_t used;

/* Zeroed. */
static void *borrow(size_t size, size_t largest)
{
    if (size > largest)
        return NULL;
    unsigned scale = 0;
    while (sizeof(struct loan) << scale < size)
        scale++;
    size_t needed = 1 + ((size_t)1 << scale);
    pthread_mutex_lock(&lock);
    struct loan *loan = returned[scale];
    if (loan) {
        returned[scale] = loan->next_free;
    } else if (needed <= COUNT_OF(reserve) - used) {
        loan = &reserve[used];
        loan->scale = scale;
        used += needed;
    }
    pthread_mutex_unlock(&lock);
    return loan ? memset(loan + 1, 0, size) : NULL;
}

static struct loan *loan_of(void *memory)
{
    bool is_lent = (uintptr_t)memory - (uintptr_t)reserve < sizeof reserve;
    return is_lent ? (struct loan *)memory - 1 : NULL;
}

void reserve_free(void *memory)
{
    struct loan *loan = loan_of(memory);
    if (!loan) {
        free(memory);
        return;
    }
    pthread_mutex_lock(&lock);
    loan->next_free = returned[loan->scale];
    returned[loan->scale] = loan;
    pthread_mutex_unlock(&lock);
}

static void *resize(void *memory, size_t size, size_t largest_loan)
{
    const struct loan *loan = loan_of(memory);
    void *moved = loan ? malloc(size) : realloc(memory, size);
    if (moved && !loan)
        return moved;
    moved = moved ?: borrow(size, largest_loan);
    if (moved && memory) {
        memcpy(moved, memory,
               MIN(size, loan ? sizeof *loan << loan->scale : malloc_usable_size(memory)));
        reserve_free(memory);
    }
    return moved;
}

void *reserve_malloc(size_t size)
{
    return malloc(size) ?: borrow(size, SMALL_BLOCK);
}

void *reserve_calloc(size_t count, size_t size)
{
    size_t total = 0;
    return __builtin_mul_overflow(count, size, &total) ? NULL : calloc(1, total) ?: borrow(total, SMALL_BLOCK);
}

void *reserve_realloc(void *memory, size_t size)
{
    return resize(memory, size, SMALL_BLOCK);
}

void *reserve_insist(void *memory, long size)
{
    void *moved = NULL;
    if (size == 0)
        reserve_free(memory);
    while (size > 0 && !(moved = resize(memory, (size_t)size, RESERVE_SIZE)))
        poll(NULL, 0, RETRY_MILLISECONDS);
    return moved;
}
