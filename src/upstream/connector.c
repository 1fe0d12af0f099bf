#include "upstream/connector.h"

#include "base/memo.h"
#include "upstream/destination.h"
#include "upstream/lookup.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_RACERS = 3,
    MOST_KNOWN_NAMES = 4096,
    KEEP_ALIVE_SECONDS = 60,
};

static const nanos HEAD_START = 200 * MILLISECOND;
static const nanos NAME_LIFE = 60 * SECOND;

struct known_name {
    nanos expires;
    struct addresses addresses;
};

static struct memo known_names = MEMO_INITIALIZER(struct known_name, MOST_KNOWN_NAMES);

struct connector {
    struct upstream *upstream;
    connector_done *done;
    void *owner;
    struct route route;
    struct lookup *lookup;
    struct addresses untried;
    bool last_was_ipv4;
    ev_io racers[MOST_RACERS]; /* the active ones are connecting */
    unsigned started;
    nanos deadline;
    ev_timer timer;
    struct fault fault; /* the first refusal by the rules, or else the last failure */
};

static void drop_racer(struct connector *connector, ev_io *racer)
{
    if (ev_is_active(racer)) {
        ev_io_stop(connector->upstream->loop->ev, racer);
        close(racer->fd);
    }
}

void connector_cancel(struct connector *connector)
{
    if (connector->lookup)
        lookup_cancel(connector->lookup);
    for (unsigned i = 0; i < MOST_RACERS; i++)
        drop_racer(connector, &connector->racers[i]);
    ev_timer_stop(connector->upstream->loop->ev, &connector->timer);
    free(connector);
}

static void end(struct connector *connector, int fd)
{
    connector_done *done = connector->done;
    void *owner = connector->owner;
    const struct fault fault = connector->fault;
    connector_cancel(connector);
    done(owner, fd, fd < 0 ? &fault : NULL);
}

static void note_failure(struct connector *connector, int error)
{
    enum outcome earlier = connector->fault.outcome;
    if (earlier != OUTCOME_DENIED && earlier != OUTCOME_LOOP)
        fault_set_unconnected(&connector->fault, &connector->route.target, error);
}

/* The families take turns. */
static struct address take_address(struct connector *connector)
{
    struct addresses *untried = &connector->untried;
    unsigned chosen = 0;
    while (connector->started > 0 && chosen < untried->count &&
           address_is_ipv4(&untried->list[chosen]) == connector->last_was_ipv4)
        chosen++;
    chosen %= untried->count;
    struct address address = untried->list[chosen];
    memmove(untried->list + chosen, untried->list + chosen + 1,
            (--untried->count - chosen) * sizeof address);
    connector->last_was_ipv4 = address_is_ipv4(&address);
    return address;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static void on_racer(struct ev_loop *ev, ev_io *racer, int events);

/* An unused one, or else each in turn. */
static ev_io *choose_racer(struct connector *connector)
{
    for (unsigned i = 0; i < MOST_RACERS; i++)
        if (!ev_is_active(&connector->racers[i]))
            return &connector->racers[i];
    return &connector->racers[connector->started % MOST_RACERS];
}

static bool start_racer(struct connector *connector)
{
    const struct endpoint peer = {take_address(connector), connector->route.target.port};
    if (!destination_is_allowed(connector->upstream->config, &connector->route, &peer,
                                &connector->fault))
        return false;
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_socket(&peer, &address);
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, (struct sockaddr *)&address, size) != 0 && errno != EINPROGRESS)) {
        note_failure(connector, errno);
        if (fd >= 0)
            close(fd);
        return false;
    }
    ev_io *racer = choose_racer(connector);
    drop_racer(connector, racer);
    connector->started++;
    ev_io_init(racer, on_racer, fd, EV_READ | EV_WRITE);
    racer->data = connector;
    ev_io_start(connector->upstream->loop->ev, racer);
    return true;
}

static bool is_racing(const struct connector *connector)
{
    bool any = false;
    for (unsigned i = 0; i < MOST_RACERS; i++)
        any |= ev_is_active(&connector->racers[i]);
    return any;
}

/* The timer starts the next, and reports any failure. */
static void try_next(struct connector *connector)
{
    struct loop *loop = connector->upstream->loop;
    while (connector->untried.count > 0 && !start_racer(connector)) {
    }
    nanos wait = is_racing(connector) ? MAX(0, connector->deadline - loop_now(loop)) : 0;
    loop_set_timer(loop, &connector->timer,
                   connector->untried.count ? MIN(wait, HEAD_START) : wait);
}

static void on_timer(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct connector *connector = CONTAINER_OF(timer, struct connector, timer);
    if (!is_racing(connector)) {
        end(connector, -1);
    } else if (loop_now(connector->upstream->loop) >= connector->deadline) {
        fault_set_unconnected(&connector->fault, &connector->route.target, ETIMEDOUT);
        end(connector, -1);
    } else {
        try_next(connector);
    }
}

static void on_racer(struct ev_loop *ev, ev_io *racer, int events)
{
    struct connector *connector = racer->data;
    int error = 0;
    socklen_t size = sizeof error;
    /* A socket that has failed is readable too. */
    if (events & EV_READ)
        getsockopt(racer->fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error) {
        note_failure(connector, error);
        drop_racer(connector, racer);
        try_next(connector);
        return;
    }
    ev_io_stop(ev, racer);
    set_option(racer->fd, IPPROTO_TCP, TCP_NODELAY, true);
    set_option(racer->fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEP_ALIVE_SECONDS);
    set_option(racer->fd, SOL_SOCKET, SO_KEEPALIVE, true);
    end(connector, racer->fd);
}

static void on_looked_up(void *owner, const struct addresses *found, const struct fault *fault)
{
    struct connector *connector = owner;
    connector->lookup = NULL;
    if (fault) {
        connector->fault = *fault;
        end(connector, -1);
        return;
    }
    memo_write(&known_names, connector->route.target.name,
               &(struct known_name){loop_now(connector->upstream->loop) + NAME_LIFE, *found});
    connector->untried = *found;
    try_next(connector);
}

struct connector *connector_start(struct upstream *upstream, const struct route *route,
                                  connector_done *done, void *owner)
{
    struct connector *connector = malloc(sizeof *connector);
    if (!connector)
        return NULL;
    nanos now = loop_now(upstream->loop);
    nanos patience = upstream->config->timeouts.connect;
    *connector = (struct connector){.upstream = upstream,
                                    .done = done,
                                    .owner = owner,
                                    .route = *route,
                                    .deadline = now + patience};
    ev_init(&connector->timer, on_timer);

    const struct authority *target = &route->target;
    struct known_name known;
    if (addresses_implied(target, &known.addresses) ||
        (memo_read(&known_names, target->name, &known) && known.expires > now)) {
        connector->untried = known.addresses;
        try_next(connector);
        return connector;
    }
    connector->lookup =
        lookup_start(upstream->loop, target->name, patience, on_looked_up, connector);
    if (connector->lookup)
        return connector;
    free(connector);
    return NULL;
}
