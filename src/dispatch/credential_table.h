/*
 * All the credentials that the dispatcher knows something of. One is kept while calls point to it,
 * and then until its allowances are whole. Beyond the bound, those that are soonest whole go first.
 */
#pragma once

#include "dispatch/credential.h"
#include "dispatch/gate.h"

enum {
    /* A credential is one part, and so is each of its buckets and every eighth of its routes. */
    MOST_CREDENTIAL_PARTS = 32768
};

struct credential_table {
    struct credential *by_key;
    struct heap unused; /* by when they are whole */
    unsigned parts, last_number;
};

/* Finds one, or with `add` makes it. It is kept until credential_table_put. NULL if there is none.
 */
struct credential *credential_table_get(struct credential_table *all, struct gate *gate,
                                        uint64_t id, bool add, nanos now);
void credential_table_put(struct credential_table *all, struct credential *credential);

/* Moves it to the head of its gate's, where those with news are. */
void credential_table_note_change(struct credential *credential);

/* Applies its gate's settings. */
bool credential_table_configure(struct credential *credential, nanos now);

void credential_table_forget_whole(struct credential_table *all, nanos now);
/* No call may point to them. */
void credential_table_forget_all_of(struct credential_table *all, struct gate *gate);
