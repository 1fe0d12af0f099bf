#include "base/memo.h"

#include <assert.h>
#include <uthash.h>

struct memo_entry {
    UT_hash_handle hh;
    char value_then_name[];
};

static struct memo_entry *take_out(struct memo *memo, const char *name)
{
    struct memo_entry *entry = NULL;
    HASH_FIND(hh, memo->entries, name, (unsigned)strlen(name), entry);
    if (entry)
        HASH_DEL(memo->entries, entry);
    return entry;
}

static void release(const struct memo *memo, const void *value)
{
    if (memo->release)
        memo->release(value);
}

/* False for lack of memory. */
static bool put_last(struct memo *memo, struct memo_entry *entry)
{
    const char *name = entry->value_then_name + memo->value_size;
    HASH_ADD_KEYPTR(hh, memo->entries, name, (unsigned)strlen(name), entry);
    if (entry->hh.tbl)
        return true;
    release(memo, entry->value_then_name);
    free(entry);
    return false;
}

static void drop_first(struct memo *memo)
{
    struct memo_entry *entry = memo->entries;
    assert(!entry->hh.prev);
    HASH_DEL(memo->entries, entry);
    release(memo, entry->value_then_name);
    free(entry);
}

bool memo_read(struct memo *memo, const char *name, void *value)
{
    pthread_mutex_lock(&memo->lock);
    struct memo_entry *entry = take_out(memo, name);
    bool is_known = entry && put_last(memo, entry);
    if (is_known)
        memcpy(value, entry->value_then_name, memo->value_size);
    pthread_mutex_unlock(&memo->lock);
    return is_known;
}

bool memo_write(struct memo *memo, const char *name, const void *value)
{
    size_t name_size = strlen(name) + 1;
    pthread_mutex_lock(&memo->lock);
    struct memo_entry *entry = take_out(memo, name);
    bool is_new = !entry;
    if (is_new && HASH_COUNT(memo->entries) == memo->most)
        drop_first(memo);
    if (is_new)
        entry = malloc(sizeof *entry + memo->value_size + name_size);
    else
        release(memo, entry->value_then_name);
    if (entry) {
        memcpy(mempcpy(entry->value_then_name, value, memo->value_size), name, name_size);
        put_last(memo, entry);
    } else {
        release(memo, value);
    }
    pthread_mutex_unlock(&memo->lock);
    return is_new;
}

void memo_clear(struct memo *memo)
{
    pthread_mutex_lock(&memo->lock);
    while (memo->entries)
        drop_first(memo);
    pthread_mutex_unlock(&memo->lock);
}
