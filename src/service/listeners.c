#include "service/listeners.h"

#include "base/log.h"
#include "config/access.h"
#include "service/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <utlist.h>

struct listener {
    struct entrance entrance;
    struct endpoint asked; /* as in the settings, where the port may be 0 */
    enum {
        BOUND_HERE,
        BOUND_EARLY, /* the machine did not have the address yet */
        INHERITED,
    } kind;
    bool announced;
    bool wanted; /* by the staged settings */
    struct listener *prev, *next;
};

static void update_door(struct listeners *listeners)
{
    struct listener *listener;
    DL_FOREACH (listeners->open, listener)
        door_set(workers_door(listeners->workers), &listener->entrance,
                 !listeners->is_retired && !listeners->is_held);
}

/* Appends a copy, or closes its socket. */
static bool add_listener(struct listener **list, struct listener made, struct config_error *error)
{
    struct listener *listener = malloc(sizeof *listener);
    if (!listener) {
        close(made.entrance.fd);
        return config_fail(error, "out of memory");
    }
    *listener = made;
    DL_APPEND(*list, listener);
    return true;
}

static void close_listener(struct listeners *listeners, struct listener **list,
                           struct listener *listener)
{
    DL_DELETE(*list, listener);
    door_set(workers_door(listeners->workers), &listener->entrance, false);
    close(listener->entrance.fd);
    free(listener);
}

static void retire_listener(struct listeners *listeners, struct listener *listener)
{
    workers_accept_backlog(listeners->workers, &listener->entrance);
    close_listener(listeners, &listeners->open, listener);
}

bool listeners_inherit(struct listeners *listeners, int count, struct config_error *error)
{
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        struct listener made = {.kind = INHERITED};
        if (!socket_inherit(fd, &made.entrance))
            return config_fail(
                error,
                "inherited descriptor %d is not a listening TCP socket; the socket unit needs "
                "ListenStream= with an address and port, and Accept=no",
                fd);
        made.asked = made.entrance.bound;
        if (!add_listener(&listeners->open, made, error))
            return false;
    }
    return true;
}

/* Marks as wanted the open listener that serves this entry, if there is one. */
static bool keep_listener(struct listeners *listeners, const struct endpoint *entry)
{
    struct listener *listener;
    DL_FOREACH (listeners->open, listener) {
        if (endpoint_equal(entry, &listener->asked) ||
            endpoint_equal(entry, &listener->entrance.bound)) {
            listener->wanted = true;
            return true;
        }
    }
    return false;
}

/* A move between 127.0.0.1:P and 0.0.0.0:P needs both bound for a moment, or it could not be
 * undone and would refuse clients in between. Returns whether any listener is leaving the port. */
static bool share_with_leavers(struct listeners *listeners, uint16_t port, bool share)
{
    bool any = false;
    struct listener *listener;
    DL_FOREACH (listeners->open, listener) {
        if (!listener->wanted && listener->entrance.bound.port == port) {
            socket_share_port(listener->entrance.fd, share);
            any = true;
        }
    }
    return any;
}

static const char *advice(const struct listeners *listeners, uint16_t port, int cause)
{
    if (cause != EADDRINUSE)
        return "";
    const struct listener *listener;
    DL_FOREACH (listeners->open, listener) {
        if (listener->kind == INHERITED && listener->entrance.bound.port == port)
            return " (the socket unit holds this port: give it the same address as `listen`)";
    }
    return " (is headgate already running?)";
}

static bool stage_listener(struct listeners *listeners, const struct listener_config *entry,
                           struct config_error *error)
{
    const struct endpoint *endpoint = &entry->endpoint;
    struct listener made = {.asked = *endpoint};
    bool is_early = false;
    bool share_port = share_with_leavers(listeners, endpoint->port, true);
    int cause = socket_listen(endpoint, share_port, &made.entrance, &is_early) ? 0 : errno;
    share_with_leavers(listeners, endpoint->port, false);

    if (entry->optional && (cause == EAFNOSUPPORT || cause == EADDRNOTAVAIL))
        return true;
    char text[ENDPOINT_TEXT_SIZE];
    if (cause != 0)
        return config_fail(error, "cannot listen on %s: %s%s", endpoint_format(endpoint, text),
                           strerror(cause), advice(listeners, endpoint->port, cause));
    made.kind = is_early ? BOUND_EARLY : BOUND_HERE;
    return add_listener(&listeners->staged, made, error);
}

static bool check_inherited(const struct listener *listener, const struct config *config,
                            struct config_error *error)
{
    const char *refusal = access_listener_refusal(config, &listener->entrance.bound);
    char text[ENDPOINT_TEXT_SIZE];
    return !refusal || config_fail(error, "inherited socket %s: %s",
                                   endpoint_format(&listener->entrance.bound, text), refusal);
}

bool listeners_stage(struct listeners *listeners, const struct config *config,
                     struct config_error *error)
{
    size_t entries = config->listener_count;
    struct listener *listener;
    DL_FOREACH (listeners->open, listener) {
        listener->wanted = listener->kind == INHERITED;
        if (listener->kind == INHERITED && !check_inherited(listener, config, error))
            return false;
        if (listener->kind == INHERITED && config->listen_is_default)
            entries = 0;
    }

    /* All that stay are marked before any is opened, which may share a port with the others. */
    for (size_t i = 0; i < entries; i++)
        keep_listener(listeners, &config->listeners[i].endpoint);
    for (size_t i = 0; i < entries; i++) {
        const struct listener_config *entry = &config->listeners[i];
        if (!keep_listener(listeners, &entry->endpoint) && !stage_listener(listeners, entry, error))
            return false;
    }
    return true;
}

static void announce(struct listener *listener)
{
    static const char *const remarks[] = {[BOUND_HERE] = "",
                                          [BOUND_EARLY] = " (once this machine has that address)",
                                          [INHERITED] = " (inherited)"};
    char text[ENDPOINT_TEXT_SIZE];
    log_line(LOG_INFO, "listening on %s%s", endpoint_format(&listener->entrance.bound, text),
             remarks[listener->kind]);
    listener->announced = true;
}

void listeners_commit(struct listeners *listeners)
{
    struct listener *listener;
    struct listener *next;
    DL_FOREACH_SAFE (listeners->open, listener, next) {
        if (listener->wanted)
            continue;
        struct endpoint bound = listener->entrance.bound;
        char text[ENDPOINT_TEXT_SIZE];
        retire_listener(listeners, listener);
        log_line(LOG_INFO, "closed the listener at %s", endpoint_format(&bound, text));
    }
    DL_CONCAT(listeners->open, listeners->staged);
    listeners->staged = NULL;

    DL_FOREACH (listeners->open, listener) {
        if (!listener->announced)
            announce(listener);
    }
    update_door(listeners);
}

void listeners_roll_back(struct listeners *listeners)
{
    while (listeners->staged)
        close_listener(listeners, &listeners->staged, listeners->staged);
}

void listeners_hold(struct listeners *listeners, bool held)
{
    listeners->is_held = held;
    update_door(listeners);
}

void listeners_retire(struct listeners *listeners)
{
    listeners->is_retired = true;
    update_door(listeners);
    struct listener *listener;
    struct listener *next;
    DL_FOREACH_SAFE (listeners->open, listener, next) {
        if (listener->kind != INHERITED)
            retire_listener(listeners, listener);
    }
}

void listeners_close(struct listeners *listeners)
{
    while (listeners->open)
        close_listener(listeners, &listeners->open, listeners->open);
}

const struct endpoint *listeners_first(const struct listeners *listeners)
{
    return &listeners->open->entrance.bound;
}
