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

struct credentials {
    struct credential *by_key;
    struct heap unused; /* by when they are whole */
    unsigned parts, last_number;
};

/* Finds one, or with `add` makes it. It is kept until credentials_put. NULL if there is none. */
struct credential *credentials_get(struct credentials *all, struct gate *gate, uint64_t id,
                                   bool add, nanos now);
void credentials_put(struct credentials *all, struct credential *credential);

/* Moves it to the head of its gate's, where those with news are. */
void credentials_note_change(struct credential *credential);

/* Applies its gate's settings. */
bool credentials_configure(struct credential *credential, nanos now);

void credentials_forget_whole(struct credentials *all, nanos now);
/* No call may point to them. */
void credentials_forget_all_of(struct credentials *all, struct gate *gate);
