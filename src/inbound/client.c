#include "inbound/front.h"

#include <utlist.h>

/* Deadlines move with every request, nearly always later; the timer follows only when it must. */
void client_set_deadline(struct client *client, nanos delay)
{
    struct inbound *inbound = client->inbound;
    nanos now = loop_now(inbound->loop);
    client->deadline = MIN(delay == NEVER ? NEVER : now + delay, inbound->last_deadline);
    if (client->deadline < client->timer_due) {
        client->timer_due = client->deadline;
        loop_set_timer(inbound->loop, &client->timer, client->deadline - now);
    }
}

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct client *client = CONTAINER_OF(timer, struct client, timer);
    client->timer_due = NEVER;
    if (client->deadline == NEVER)
        return;
    nanos now = clock_now();
    if (now < client->deadline)
        client_set_deadline(client, client->deadline - now);
    else if (now < client->inbound->last_deadline)
        client->methods->on_deadline(client);
    else
        client->methods->close(client);
}

static void make_way(struct idler *idler)
{
    struct client *client = CONTAINER_OF(idler, struct client, idler);
    client->methods->close(client);
}

void client_init(struct client *client, const struct client_methods *methods,
                 struct inbound *inbound, struct stream *stream, void *caller)
{
    *client = (struct client){
        .methods = methods,
        .inbound = inbound,
        .caller = caller,
        .stream = stream_move(stream),
        .idler.close = make_way,
        .deadline = NEVER,
        .timer_due = NEVER,
    };
    ev_timer_init(&client->timer, on_timer, 0, 0);
    DL_APPEND(inbound->clients, client);
}

void client_destroy(struct client *client)
{
    struct inbound *inbound = client->inbound;
    client_set_idle(client, false);
    stream_close(&client->stream);
    ev_timer_stop(inbound->loop->ev, &client->timer);
    DL_DELETE(inbound->clients, client);
    inbound->events->on_close(client->caller);
}
