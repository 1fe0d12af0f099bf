#include "proxy/silence.h"

#include <string.h>

#define PATIENCE (2 * SECOND)

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct silence *silence = CONTAINER_OF(timer, struct silence, timer);
    struct loop *loop = silence->ticket->proxy->loop;
    nanos silent_for = MAX(0, loop_now(loop) - silence->heard_at);
    if (silent_for < PATIENCE)
        loop_set_timer(loop, timer, PATIENCE - silent_for);
    else
        ticket_lend_slot(silence->ticket, true);
}

void silence_watch(struct silence *silence, struct ticket *ticket, const struct response *response)
{
    static const char events[] = "text/event-stream";
    if (response->framing == FRAMING_NONE || response->framing == FRAMING_SIZED ||
        ticket->call.is_exempt || strcmp(ticket->call.method, "GET") != 0)
        return;
    const struct field *type = fields_find(&response->fields, "Content-Type");
    *silence = (struct silence){
        .ticket = ticket,
        .is_event_stream = type && strncasecmp(type->value, events, strlen(events)) == 0,
        .heard_at = loop_now(ticket->proxy->loop),
    };
    ev_init(&silence->timer, on_timer);
    loop_set_timer(ticket->proxy->loop, &silence->timer, PATIENCE);
}

void silence_break(struct silence *silence, bool had_room)
{
    if (!silence->ticket || silence->is_event_stream)
        return;
    struct loop *loop = silence->ticket->proxy->loop;
    silence->heard_at = had_room ? loop_now(loop) : NEVER;
    if (silence->ticket->call.is_exempt) {
        ticket_lend_slot(silence->ticket, false);
        loop_set_timer(loop, &silence->timer, PATIENCE);
    }
}

void silence_stop(struct silence *silence)
{
    if (silence->ticket)
        ev_timer_stop(silence->ticket->proxy->loop->ev, &silence->timer);
    silence->ticket = NULL;
}
