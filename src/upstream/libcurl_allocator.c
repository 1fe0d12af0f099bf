#include "upstream/libcurl_allocator.h"

#include "base/common.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    SLOT_SIZE = 512,
    SLOT_COUNT = 16384, /* not resident until used */
};

static union slot {
    union slot *next_free;
    _Alignas(max_align_t) char bytes[SLOT_SIZE];
} slots[SLOT_COUNT], *free_slots;
static size_t slots_touched;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Zeroed. */
static void *borrow(size_t size)
{
    if (size > SLOT_SIZE)
        return NULL;
    pthread_mutex_lock(&lock);
    union slot *slot = free_slots;
    if (slot)
        free_slots = slot->next_free;
    else if (slots_touched < SLOT_COUNT)
        slot = &slots[slots_touched++];
    pthread_mutex_unlock(&lock);
    return slot ? memset(slot, 0, sizeof *slot) : NULL;
}

static bool is_borrowed(const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)slots < sizeof slots;
}

static void give_back(union slot *slot)
{
    pthread_mutex_lock(&lock);
    slot->next_free = free_slots;
    free_slots = slot;
    pthread_mutex_unlock(&lock);
}

void *allocator_malloc(size_t size)
{
    return malloc(size) ?: borrow(size);
}

void *allocator_calloc(size_t count, size_t size)
{
    size_t total = 0;
    return __builtin_mul_overflow(count, size, &total) ? NULL : calloc(1, total) ?: borrow(total);
}

void *allocator_realloc(void *memory, size_t size)
{
    if (!is_borrowed(memory))
        return realloc(memory, size);
    void *moved = allocator_malloc(size);
    if (moved) {
        memcpy(moved, memory, MIN(size, (size_t)SLOT_SIZE));
        give_back(memory);
    }
    return moved;
}

void allocator_free(void *memory)
{
    if (is_borrowed(memory))
        give_back(memory);
    else
        free(memory);
}
