#include "upstream/name_servers.h"

#include "base/descriptors.h"

#include <ares.h>
#include <stdlib.h>

enum {
    /* c-ares cannot cancel one question. A channel takes so many, and ends with its last asker. */
    QUESTIONS_PER_CHANNEL = 128,
    MOST_SOCKETS = 8, /* UDP and TCP for each server */
};

struct channel {
    ares_channel ares;
    struct loop *loop;
    ev_timer timer;
    ev_io sockets[MOST_SOCKETS];
    unsigned asked, askers;
    struct name_query *questions[QUESTIONS_PER_CHANNEL]; /* NULL once withdrawn */
};

static _Thread_local struct channel *newest;

static void set_timer(struct channel *channel)
{
    struct timeval left;
    if (ares_timeout(channel->ares, NULL, &left))
        loop_set_timer(channel->loop, &channel->timer, left.tv_sec * SECOND + left.tv_usec * 1000);
}

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, timer);
    ares_process_fd(channel->ares, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    set_timer(channel);
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *socket, int events)
{
    struct channel *channel = socket->data;
    ares_process_fd(channel->ares, events & EV_READ ? socket->fd : ARES_SOCKET_BAD,
                    events & EV_WRITE ? socket->fd : ARES_SOCKET_BAD);
    set_timer(channel);
}

static void watch(void *context, ares_socket_t fd, int reads, int writes)
{
    struct channel *channel = context;
    ev_io *chosen = NULL;
    for (ev_io *socket = channel->sockets; socket < channel->sockets + MOST_SOCKETS; socket++)
        if (ev_is_active(socket) ? socket->fd == fd : !chosen)
            chosen = socket;
    if (!chosen)
        return;
    if (!ev_is_active(chosen))
        ev_io_init(chosen, on_ready, fd, 0);
    chosen->data = channel;
    loop_watch(channel->loop, chosen, (reads ? EV_READ : 0) | (writes ? EV_WRITE : 0));
}

static struct channel *open_channel(struct loop *loop)
{
    struct channel *channel = calloc(1, sizeof *channel);
    struct ares_options options = {.sock_state_cb = watch, .sock_state_cb_data = channel};
    if (!channel ||
        ares_init_options(&channel->ares, &options, ARES_OPT_SOCK_STATE_CB) != ARES_SUCCESS) {
        free(channel);
        return NULL;
    }
    channel->loop = loop;
    ev_init(&channel->timer, on_timer);
    descriptors_count(1);
    return channel;
}

static void on_answer(void *place, int status, int timeouts UNUSED, struct ares_addrinfo *answer)
{
    struct name_query *question = *(struct name_query **)place;
    if (question) {
        for (struct ares_addrinfo_node *at = answer ? answer->nodes : NULL; at; at = at->ai_next)
            addresses_add(&question->found, at->ai_addr);
        question->error = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
        loop_post(question->channel->loop, question->answered);
    }
    if (answer)
        ares_freeaddrinfo(answer);
}

bool question_ask(struct name_query *question, struct loop *loop, const char *name,
                  struct task *answered)
{
    if (!newest || newest->asked == QUESTIONS_PER_CHANNEL)
        newest = open_channel(loop);
    if (!newest)
        return false;
    *question =
        (struct name_query){.answered = answered, .channel = newest, .place = newest->asked++};
    newest->askers++;
    newest->questions[question->place] = question;
    ares_getaddrinfo(newest->ares, name, NULL,
                     &(struct ares_addrinfo_hints){.ai_socktype = SOCK_STREAM}, on_answer,
                     (void *)&newest->questions[question->place]);
    set_timer(newest);
    return true;
}

void question_withdraw(struct name_query *question)
{
    struct channel *channel = question->channel;
    if (!channel)
        return;
    channel->questions[question->place] = NULL;
    if (--channel->askers > 0)
        return;
    if (newest == channel)
        newest = NULL;
    ares_destroy(channel->ares);
    ev_timer_stop(channel->loop->ev, &channel->timer);
    descriptors_count(-1);
    free(channel);
}
