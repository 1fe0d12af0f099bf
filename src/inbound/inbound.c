#include "inbound/front.h"
#include "inbound/http1/http1.h"
#include "inbound/http2/http2.h"

#include <stdlib.h>
#include <utlist.h>

/* For the last 503 to get out. */
static const nanos LAST_WORDS = 200 * MILLISECOND;

void inbound_adopt(struct inbound *inbound, struct stream *stream, enum http_version version,
                   void *caller)
{
    if ((version == HTTP_2 ? http2_adopt : http1_adopt)(inbound, stream, caller))
        return;
    stream_close(stream);
    inbound->events->on_close(caller);
}

void inbound_drain(struct inbound *inbound)
{
    inbound->draining = true;
    struct client *client = NULL;
    struct client *next = NULL;
    DL_FOREACH_SAFE (inbound->clients, client, next)
        client->methods->drain(client);
}

void inbound_abandon(struct inbound *inbound)
{
    inbound->last_deadline = clock_now() + LAST_WORDS;
    struct client *client = NULL;
    DL_FOREACH (inbound->clients, client)
        client_set_deadline(client, NEVER);
}

void inbound_configure(struct inbound *inbound, const struct config *config)
{
    inbound->head_timeout = config->timeouts.request_head;
    inbound->idle_timeout = config->timeouts.idle;
}

struct inbound *inbound_new(struct loop *loop, struct idlers *idlers,
                            const struct inbound_events *events)
{
    struct inbound *inbound = malloc(sizeof *inbound);
    if (!inbound)
        return NULL;
    *inbound = (struct inbound){
        .loop = loop,
        .idlers = idlers,
        .events = events,
        .last_deadline = NEVER,
        .http1 = http1_commons_new(loop),
    };
    if (inbound->http1)
        return inbound;
    free(inbound);
    return NULL;
}

void inbound_free(struct inbound *inbound)
{
    http1_commons_free(inbound->http1);
    free(inbound);
}
