/* The calls to ledger.lua and its replies: all that must change when the script does. */
#pragma once

#include "dispatch/share.h"
#include "fleet/link.h"

enum {
    LEDGER_KEY_SIZE = AUTHORITY_TEXT_SIZE + 32,
    MOST_LISTED_MEMBERS = 256,
};

struct ledger {
    struct link link;
    nanos lease;
    int64_t epoch; /* as of the last renewal; 0 before the first */
    nanos shift;   /* Redis's time less this daemon's */
    char name[sizeof((struct fleet_member *)0)->name];
    char channel[LEDGER_KEY_SIZE];
};

struct claim_answer {
    struct grant grant;
    int64_t epoch;
    unsigned wanted;           /* what it stays in line for */
    nanos ask_again_in;        /* negative if there is no need */
    const redisReply *records; /* of other members, valid as long as the reply */
};

struct roster {
    int64_t epoch;
    nanos time; /* Redis's */
    struct fleet_status status;
    size_t listed;
    struct fleet_member members[MOST_LISTED_MEMBERS];
};

/* The link's loop, handlers and URL must be set. */
void ledger_open(struct ledger *ledger, nanos lease);

/* Also what a wake-up for this gate says. */
void ledger_key(const struct gate_name *gate, char key[LEDGER_KEY_SIZE]);

/* `records` may be NULL. */
void ledger_claim(struct ledger *ledger, struct link_request *request, const char *key,
                  const struct claim *claim, json_t *records);
bool ledger_read_answer(const struct ledger *ledger, const redisReply *reply, nanos asked_at,
                        struct claim_answer *answer);

/* One of an answer's records, to be released, and whose it is. NULL if it makes no sense. */
json_t *ledger_read_record(const struct ledger *ledger, const redisReply *entry,
                           struct provenance *from);

/* Renews this daemon's membership, or ends it. `own` has its calls and the members it knows of. */
void ledger_renew(struct ledger *ledger, struct link_request *request, bool stays,
                  const struct fleet_status *own);

/* If the reply makes no sense, the roster is left as it was. */
bool ledger_read_roster(const redisReply *reply, struct roster *roster);

/* Takes in Redis's time, as it has just been told in answer to a command sent at `asked_at`. */
void ledger_follow_clock(struct ledger *ledger, nanos time, nanos asked_at);
