/*
 * The two connections to Redis, one for the script and one for wake-ups, kept up as a pair. Any
 * fault drops both, and they are made again until the link is closed. It lives on the main loop.
 */
#pragma once

#include "base/loop.h"
#include "config/redis_url.h"
#include "upstream/lookup.h"

#include <hiredis/async.h>

struct link;

struct link_handlers {
    void (*up)(struct link *link);
    /* Also after each failed attempt. No request that was under way will be answered.
     * `silence` is how long Redis had kept the link waiting. */
    void (*down)(struct link *link, const char *cause, nanos silence);
    void (*message)(struct link *link, const char *text);
};

struct link_request {
    /* False if the reply is not what the script returns. */
    bool (*answered)(struct link_request *request, const redisReply *reply);
};

struct link {
    /* Set by the owner before link_open. */
    struct loop *loop;
    const struct link_handlers *handlers;
    struct redis_url url;
    const char *script, *channel;
    nanos timeout;

    enum {
        LINK_DOWN,
        LINK_OPENING,
        LINK_UP,
        LINK_FAILING,
    } state;
    redisAsyncContext *commands, *wakes;
    unsigned awaited; /* replies */
    char digest[41];  /* the script's */
    ev_timer watchdog, retry;

    struct lookup *lookup;
    struct addresses addresses;
    unsigned next_address;

    struct task drop;
    const char *trouble; /* its kind, as static words that follow "Redis" */
    char cause[160];
    nanos silence, retry_delay;
};

void link_open(struct link *link);
void link_close(struct link *link);

/* Sends a command while the link is up. As hiredis has it, only the format's spaces part words. */
void link_send(struct link *link, struct link_request *request, const char *format, ...)
    PRINTF_LIKE(3);

void link_fail(struct link *link, const char *cause);
