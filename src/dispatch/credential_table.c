#include "dispatch/credential_table.h"

#include <assert.h>
#include <utlist.h>

/* The restart after a pause is still gentle if the next calls come within this time. */
#define GRACE (60 * SECOND)

static void forget(struct credential_table *all, struct credential *credential)
{
    struct gate *gate = credential->key.gate;
    assert(!credential->users && all->by_key);
    heap_remove(&all->unused, &credential->unused);
    HASH_DEL(all->by_key, credential);
    DL_DELETE(gate->credentials, credential);
    gate->credential_count--;
    all->parts -= credential->counted_parts;
    credential_clear(credential);
    assert(all->unused.least != &credential->unused);
    free(credential);
}

void credential_table_forget_whole(struct credential_table *all, nanos now)
{
    while (all->unused.least &&
           (all->unused.least->key <= now || all->parts > MOST_CREDENTIAL_PARTS))
        forget(all, CONTAINER_OF(all->unused.least, struct credential, unused));
}

void credential_table_forget_all_of(struct credential_table *all, struct gate *gate)
{
    struct credential *credential;
    struct credential *next;
    DL_FOREACH_SAFE (gate->credentials, credential, next)
        forget(all, credential);
}

bool credential_table_configure(struct credential *credential, nanos now)
{
    const struct gate *gate = credential->key.gate;
    for (struct scope *bucket = credential->buckets; bucket; bucket = bucket->next)
        allowances_set_max_pause(&bucket->allowances, gate->follows_announced ? gate->max_pause : 0,
                                 now);
    allowances_set_max_pause(&credential->own.allowances, gate->max_pause, now);
    return allowances_configure(&credential->own.allowances, gate->per_credential, now);
}

struct credential *credential_table_get(struct credential_table *all, struct gate *gate,
                                        uint64_t id, bool add, nanos now)
{
    struct credential_key key;
    memset(&key, 0, sizeof key);
    key.gate = gate;
    key.id = id;
    struct credential *credential;
    HASH_FIND(hh, all->by_key, &key, sizeof key, credential);
    if (credential && credential->users++ == 0)
        heap_remove(&all->unused, &credential->unused);
    if (credential || !add || !(credential = calloc(1, sizeof *credential)))
        return credential;

    memcpy(&credential->key, &key, sizeof key);
    credential->own = (struct scope){.credential = credential, .verdict = NO_HOLD};
    if (credential_table_configure(credential, now))
        HASH_ADD(hh, all->by_key, key, sizeof key, credential);
    if (!credential->hh.tbl) {
        credential_clear(credential);
        free(credential);
        return NULL;
    }
    credential->number = id ? ++all->last_number : 0;
    credential->users = 1;
    DL_APPEND(gate->credentials, credential);
    gate->credential_count++;
    return credential;
}

void credential_table_put(struct credential_table *all, struct credential *credential)
{
    if (--credential->users)
        return;
    all->parts -= credential->counted_parts;
    credential->counted_parts = 1 + credential->bucket_count + credential->route_count / 8;
    all->parts += credential->counted_parts;
    struct gate *gate = credential->key.gate;
    nanos whole_at = credential_whole_at(credential);
    gate->credentials_whole_at = MAX(gate->credentials_whole_at, whole_at);
    heap_add(&all->unused, &credential->unused, whole_at + GRACE);
}

void credential_table_note_change(struct credential *credential)
{
    struct gate *gate = credential->key.gate;
    credential->news = NEWS_FOR_FILE | NEWS_FOR_FLEET;
    DL_DELETE(gate->credentials, credential);
    DL_PREPEND(gate->credentials, credential);
}
