#include "fleet/link.h"

#include <assert.h>
#include <fcntl.h>
#include <hiredis/adapters/libev.h>
#include <stdio.h>
#include <string.h>

/* The script's muster relies on the first. The second is for a Redis that answers with errors. */
#define RETRY_DELAY (100 * MILLISECOND)
#define RETRY_DELAY_AFTER_REFUSAL SECOND

/* hiredis may be in the midst of a callback, so the connections are dropped a moment later. */
void link_fail(struct link *link, const char *cause)
{
    if (link->state == LINK_FAILING)
        return;
    link->retry_delay = link->state == LINK_UP ? 0 : RETRY_DELAY;
    link->state = LINK_FAILING;
    link->silence = 0;
    link->trouble = "is unreachable";
    snprintf(link->cause, sizeof link->cause, "%s", cause);
    loop_defer(link->loop, &link->drop);
}

static void refuse(struct link *link, const char *trouble, const char *cause)
{
    if (link->state == LINK_FAILING)
        return;
    link_fail(link, cause);
    link->trouble = trouble;
    link->retry_delay = RETRY_DELAY_AFTER_REFUSAL;
}

/* An error in answer to a subscription comes as the cause of a disconnection. */
static bool refuse_for_password(struct link *link, const char *error)
{
    if (strncmp(error, "NOAUTH", strlen("NOAUTH")) != 0)
        return false;
    refuse(link, "needs a password", "NOAUTH: it needs a password in fleet.url");
    return true;
}

static void disconnect(struct link *link)
{
    link->state = LINK_FAILING;
    if (link->commands)
        redisAsyncFree(link->commands);
    if (link->wakes)
        redisAsyncFree(link->wakes);
    link->commands = link->wakes = NULL;
    link->awaited = 0;
    ev_timer_stop(link->loop->ev, &link->watchdog);
    link->state = LINK_DOWN;
}

static void drop(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, drop);
    disconnect(link);
    bool has_other_address = link->next_address < link->addresses.count;
    loop_set_timer(link->loop, &link->retry, has_other_address ? 0 : link->retry_delay);
    if (!has_other_address || link->silence)
        link->handlers->down(link, link->cause, link->silence);
}

static void on_silence(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct link *link = CONTAINER_OF(timer, struct link, watchdog);
    link_fail(link, "it does not answer");
    link->silence = link->timeout;
}

static void await_reply(struct link *link, int status)
{
    if (status != REDIS_OK)
        link_fail(link, "a command could not be queued");
    else if (link->awaited++ == 0)
        loop_set_timer(link->loop, &link->watchdog, link->timeout);
}

/* Counts a reply, and says whether to act on it. A lost connection gives NULL for each. */
static bool accept_reply(struct link *link, const redisReply *reply)
{
    if (!reply || link->state == LINK_FAILING)
        return false;
    if (reply->type == REDIS_REPLY_ERROR) {
        if (!refuse_for_password(link, reply->str))
            refuse(link, "answers with errors", reply->str);
        return false;
    }
    if (--link->awaited)
        loop_set_timer(link->loop, &link->watchdog, link->timeout);
    else
        ev_timer_stop(link->loop->ev, &link->watchdog);
    return true;
}

static void on_handshake(redisAsyncContext *context, void *reply, void *data UNUSED)
{
    struct link *link = context->data;
    if (accept_reply(link, reply) && !link->awaited) {
        link->state = LINK_UP;
        link->next_address = link->addresses.count;
        link->handlers->up(link);
    }
}

static void on_authenticated(redisAsyncContext *context, void *answer, void *data)
{
    /* Redis's own words may quote the password. */
    const redisReply *reply = answer;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        refuse(context->data, "refuses the password",
               "it refuses the user or password in fleet.url");
    on_handshake(context, answer, data);
}

static void on_script_loaded(redisAsyncContext *context, void *answer, void *data)
{
    struct link *link = context->data;
    const redisReply *reply = answer;
    if (reply && reply->type == REDIS_REPLY_STRING)
        snprintf(link->digest, sizeof link->digest, "%s", reply->str);
    on_handshake(context, answer, data);
}

static void on_published(redisAsyncContext *context, void *answer, void *data)
{
    struct link *link = context->data;
    const redisReply *reply = answer;
    bool is_message = reply && reply->type == REDIS_REPLY_ARRAY && reply->elements == 3 &&
                      reply->element[2]->type == REDIS_REPLY_STRING;
    if (is_message && link->state == LINK_UP)
        link->handlers->message(link, reply->element[2]->str);
    else if (!is_message && link->state == LINK_OPENING)
        on_handshake(context, answer, data);
}

/* hiredis frees the context when this returns. */
static void on_disconnected(const redisAsyncContext *context, int status UNUSED)
{
    struct link *link = context->data;
    if (!refuse_for_password(link, context->c.errstr))
        link_fail(link, context->c.errstr);
    *(context == link->commands ? &link->commands : &link->wakes) = NULL;
}

static void on_connected(const redisAsyncContext *context, int status)
{
    if (status != REDIS_OK)
        on_disconnected(context, status);
}

/* `address` is NULL for the Unix socket. */
static redisAsyncContext *dial(struct link *link, const char *address)
{
    const struct redis_url *url = &link->url;
    redisAsyncContext *context =
        address ? redisAsyncConnect(address, url->server.port) : redisAsyncConnectUnix(url->socket);
    if (!context || context->err || redisLibevAttach(link->loop->ev, context) != REDIS_OK) {
        link_fail(link, context && context->err ? context->errstr : "out of memory");
        if (context)
            redisAsyncFree(context);
        return NULL;
    }
    context->data = link;
    redisAsyncSetConnectCallback(context, on_connected);
    redisAsyncSetDisconnectCallback(context, on_disconnected);
    fcntl(context->c.fd, F_SETFD, FD_CLOEXEC);
    if (address)
        redisEnableKeepAlive(&context->c); /* nothing else would show that wake-ups have ceased */

    if (*url->user)
        await_reply(link, redisAsyncCommand(context, on_authenticated, NULL, "AUTH %s %s",
                                            url->user, url->password));
    else if (*url->password)
        await_reply(link,
                    redisAsyncCommand(context, on_authenticated, NULL, "AUTH %s", url->password));
    return context;
}

static void connect_to(struct link *link, const char *address)
{
    link->commands = dial(link, address);
    link->wakes = link->commands ? dial(link, address) : NULL;
    if (!link->wakes)
        return;
    if (link->url.database)
        await_reply(link, redisAsyncCommand(link->commands, on_handshake, NULL, "SELECT %u",
                                            link->url.database));
    await_reply(link, redisAsyncCommand(link->commands, on_script_loaded, NULL, "SCRIPT LOAD %s",
                                        link->script));
    await_reply(link,
                redisAsyncCommand(link->wakes, on_published, NULL, "SUBSCRIBE %s", link->channel));
}

static void connect_to_next(struct link *link)
{
    char text[ADDRESS_TEXT_SIZE];
    connect_to(link, address_format(&link->addresses.list[link->next_address++], text));
}

static void on_looked_up(void *owner, const struct addresses *found, const struct fault *fault)
{
    struct link *link = owner;
    link->lookup = NULL;
    if (fault) {
        link_fail(link, fault->cause);
        return;
    }
    link->addresses = *found;
    link->next_address = 0;
    connect_to_next(link);
}

static void attempt(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct link *link = CONTAINER_OF(timer, struct link, retry);
    const struct authority *server = &link->url.server;
    link->state = LINK_OPENING;
    if (*link->url.socket || server->is_address) {
        connect_to(link, server->is_address ? server->name : NULL);
    } else if (link->next_address < link->addresses.count) {
        connect_to_next(link);
    } else {
        link->lookup = lookup_start(link->loop, server->name, 60 * SECOND, on_looked_up, link);
        if (!link->lookup)
            link_fail(link, "out of memory");
    }
}

void link_open(struct link *link)
{
    link->drop.run = drop;
    ev_init(&link->watchdog, on_silence);
    ev_init(&link->retry, attempt);
    loop_set_timer(link->loop, &link->retry, 0);
}

void link_close(struct link *link)
{
    disconnect(link);
    if (link->lookup)
        lookup_cancel(link->lookup);
    link->lookup = NULL;
    ev_timer_stop(link->loop->ev, &link->retry);
    loop_cancel(link->loop, &link->drop);
}

static void on_answer(redisAsyncContext *context, void *reply, void *data)
{
    struct link *link = context->data;
    struct link_request *request = data;
    if (accept_reply(link, reply) && !request->answered(request, reply))
        refuse(link, "answers with errors", "its answer makes no sense");
}

void link_send(struct link *link, struct link_request *request, const char *format, ...)
{
    assert(link->state == LINK_UP);
    va_list arguments;
    va_start(arguments, format);
    await_reply(link, redisvAsyncCommand(link->commands, on_answer, request, format, arguments));
    va_end(arguments);
}
