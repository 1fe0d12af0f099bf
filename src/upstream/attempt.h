/* A libcurl handle on its way to a target: what a dial and a transfer have in common. */
#pragma once

#include "upstream/private.h"

enum attempt_purpose {
    ATTEMPT_REQUEST,
    ATTEMPT_CONNECTION,
};

enum parent_kind {
    PARENT_NONE,
    PARENT_SOCKS,
    PARENT_HTTP,
    PARENT_HTTPS,
};

/* libcurl only caches names. When it lacks one, it is stopped until lookup.c has found it. */
enum name_state {
    NAME_NOT_NEEDED,
    NAME_NEEDED,
    NAME_SUPPLIED,
};

struct attempt {
    struct upstream *upstream;
    CURL *easy;
    enum attempt_purpose purpose;
    /* `fault` is NULL on success. The handle may still be in the multi handle. */
    void (*on_end)(struct attempt *attempt, const struct fault *fault);
    /* Optional. libcurl, from within which this is called, has stopped waiting on a socket. */
    void (*on_unwatched)(struct attempt *attempt);
    unsigned generation; /* of the settings that it was made with */

    struct route route;
    CURLU *url; /* of the route */
    enum parent_kind parent;
    struct authority next_hop; /* the parent or the target; without a name if libcurl knows best */
    struct curl_slist *parent_fields, *connect_to, *found_name;

    nanos deadline; /* for connecting */
    enum name_state name_state;
    struct lookup *lookup;
    unsigned handshakes; /* begun since the start */
    struct handle_sockets sockets;
    struct fault fault; /* set by a callback that stops the attempt; else OUTCOME_OK */
    char detail[CURL_ERROR_SIZE];
};

/* Makes the handle. False for lack of memory. */
bool attempt_init(struct attempt *attempt, struct upstream *upstream, enum attempt_purpose purpose,
                  void (*on_end)(struct attempt *, const struct fault *));
void attempt_destroy(struct attempt *attempt);

/* Points the handle at a target; `via` is as for dial_start. False for lack of memory. */
bool attempt_aim(struct attempt *attempt, const struct route *route, const char *via);
bool attempt_start(struct attempt *attempt);
void attempt_stop(struct attempt *attempt);

/* Whether a parent is given the request itself, rather than asked for a tunnel. */
static inline bool attempt_asks_parent(const struct attempt *attempt)
{
    return attempt->parent >= PARENT_HTTP && attempt->purpose == ATTEMPT_REQUEST &&
           !attempt->route.secure;
}

/* Checks the access rules for a connection to `peer`. A refusal sets the attempt's fault. */
bool attempt_may_use(struct attempt *attempt, const struct endpoint *peer);

void attempt_unwatched(CURL *easy);
void attempt_end(CURL *easy, CURLcode result);

/* The fault for a parent proxy's refusal with this status. */
void attempt_parent_refused(struct attempt *attempt, long status);
