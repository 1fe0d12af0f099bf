/*
 * The hosts and gates that the dispatcher remembers. An idle host is kept for ten minutes, or until
 * too many others are idle. Its gate outlives it for as long as it has an allowance that is not
 * whole, so forgetting never grants a fresh allowance. Nothing here needs a timer: what is due to
 * be forgotten goes at the next look-up.
 */
#pragma once

#include "dispatch/credential_table.h"

#define IDLE_HOST_LIFE (600 * SECOND)

enum {
    MOST_IDLE_HOSTS = 16384,
    MOST_GATES = 131072,
};

struct host {
    struct gate *gate;
    bool unlimited;
    unsigned retries;
    bool estimated;
    bool steered; /* paused or limited by the operator, and so never forgotten */

    /* Every live call is in one of these, through host_next, in order of `since`. */
    struct call *running_calls, *queued_calls;
    unsigned running, queued;

    struct call *dial_line;
    unsigned dialling;

    struct host_history history;
    unsigned peak;
    nanos longest_wait;

    nanos idle_since;
    struct host *prev, *next; /* prev is set while it is among the idle */
    UT_hash_handle hh;
    char name[];
};

/* Where a host's settings come from. */
struct policies {
    struct host_policy (*find)(const void *source, const char *host);
    const void *source;
};

struct hosts {
    struct policies policies;
    const struct fleet_status *fleet; /* NULL if there is none */
    struct host *by_name;
    struct gate *gates[2]; /* by name, of single hosts and of groups */
    struct host *idle;     /* longest idle first */
    unsigned idle_count;
    size_t name_bytes;         /* of all hosts' names and their groups', with the terminators */
    struct heap owing;         /* gates without hosts, by when they owe nothing more */
    struct gate_mark *changed; /* shared gates whose claims may have changed */
    struct gate_mark *unsaved; /* gates with news for the state file */
    struct credential_table credentials;
    bool has_quotas; /* some gate has had a configured one */
};

/* No call may be live. */
void hosts_destroy(struct hosts *hosts);

struct host *hosts_find(struct hosts *hosts, const char *name);

struct gate *hosts_find_gate(struct hosts *hosts, const char *name, bool is_group);

/* Finds or adds a gate. One without hosts must then be given to hosts_put_gate. */
struct gate *hosts_get_gate(struct hosts *hosts, const char *name, bool is_group);
void hosts_put_gate(struct hosts *hosts, struct gate *gate);

/* After a change to a credential's allowances, or with NULL to the gate's own. */
void hosts_note_change(struct hosts *hosts, struct gate *gate, struct credential *credential,
                       nanos now);

/* Puts a gate in the list `changed` or `unsaved` by its mark of that name, or takes it out. */
void gate_mark(struct gate_mark **list, struct gate_mark *mark, bool is_in);

/* Finds or adds a host, which is then kept until hosts_put. NULL if there is no room for it. */
struct host *hosts_get(struct hosts *hosts, const char *name, nanos now);

/* Whether a limit, not memory, is why there is no room. */
bool hosts_are_full(const struct hosts *hosts);

/* Lets the host be forgotten, unless it has calls or is steered. */
void hosts_put(struct hosts *hosts, struct host *host, nanos now);

void hosts_forget_idle(struct hosts *hosts, nanos now);

/* Looks up every host's policy anew. No call may be in a line or parked. `on_move` is called
 * before a host leaves its gate for another. */
void hosts_configure(struct hosts *hosts, struct policies policies,
                     void (*on_move)(struct hosts *hosts, struct host *host, struct gate *to),
                     nanos now);

/* Takes the gate out of the heap that it is in, if any, and puts it in `heap`, if not NULL. */
void gate_move(struct gate *gate, struct heap *heap, int64_t key);
