/* A libcurl handle on its way to a target: what a dial and a transfer have in common. */
#pragma once

#include "upstream/private.h"

struct attempt {
    struct upstream *upstream;
    CURL *easy;
    /* `fault` is NULL on success. The handle is still in the multi handle. */
    void (*on_end)(struct attempt *attempt, const struct fault *fault);
    /* Optional. libcurl, from within which this is called, has stopped waiting on a socket. */
    void (*on_unwatched)(struct attempt *attempt);
    bool is_pooled;
    unsigned generation; /* of the settings that it was made with */

    struct route route;
    CURLU *url; /* of the route */
    bool has_parent, has_http_parent;
    struct socket *opened;
    struct curl_slist *parent_fields, *connect_to;
    struct fault fault; /* set by a callback that stops the attempt; else OUTCOME_OK */
    char detail[CURL_ERROR_SIZE];
};

/* Makes the handle. False for lack of memory. */
bool attempt_init(struct attempt *attempt, struct upstream *upstream, bool is_pooled,
                  void (*on_end)(struct attempt *, const struct fault *));
void attempt_destroy(struct attempt *attempt);

/* Points the handle at a target; `via` is as for dial_start. False for lack of memory. */
bool attempt_aim(struct attempt *attempt, const struct route *route, const char *via);
bool attempt_start(struct attempt *attempt);
void attempt_stop(struct attempt *attempt);

/* Checks the access rules for a connection to `peer`, and sets the attempt's fault if they refuse.
 */
bool attempt_may_use(struct attempt *attempt, const struct endpoint *peer);

void attempt_unwatched(CURL *easy);
void attempt_end(CURL *easy, CURLcode result);

void fault_set_idle(struct fault *fault, nanos limit);

/* The fault for a parent proxy's refusal with this status. */
void attempt_parent_refused(struct attempt *attempt, long status);
