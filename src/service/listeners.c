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
    struct listeners *owner;
    struct listening_socket socket;
    struct endpoint asked; /* as in the settings, where the port may be 0 */
    bool inherited;
    bool announced;
    bool wanted; /* by the staged settings */
    struct entrance entrance;
    struct listener *prev, *next;
};

static void update_door(struct listeners *listeners)
{
    struct listener *listener;
    DL_FOREACH (listeners->open, listener)
        door_set(workers_door(listeners->workers), &listener->entrance,
                 !listeners->is_retired && !listeners->is_held);
}

/* Closes the socket if it fails. */
static struct listener *listener_new(struct listeners *listeners,
                                     const struct listening_socket *socket,
                                     struct config_error *error)
{
    struct listener *listener = malloc(sizeof *listener);
    if (!listener) {
        close(socket->fd);
        config_fail(error, "out of memory");
        return NULL;
    }
    *listener = (struct listener){.owner = listeners, .socket = *socket, .asked = socket->bound};
    listener->entrance = (struct entrance){.fd = socket->fd, .bound = socket->bound};
    return listener;
}

static void listener_free(struct listener **list, struct listener *listener)
{
    DL_DELETE(*list, listener);
    door_set(workers_door(listener->owner->workers), &listener->entrance, false);
    close(listener->socket.fd);
    free(listener);
}

static void listener_retire(struct listener *listener)
{
    workers_accept_backlog(listener->owner->workers, &listener->entrance);
    listener_free(&listener->owner->open, listener);
}

bool listeners_inherit(struct listeners *listeners, int count, struct config_error *error)
{
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        struct listening_socket socket;
        if (!socket_inherit(fd, &socket))
            return config_fail(
                error,
                "inherited descriptor %d is not a listening TCP socket; the socket unit needs "
                "ListenStream= with an address and port, and Accept=no",
                fd);
        struct listener *listener = listener_new(listeners, &socket, error);
        if (!listener)
            return false;
        listener->inherited = true;
        DL_APPEND(listeners->open, listener);
    }
    return true;
}

/* Marks as wanted the open listener that serves this entry, if there is one. */
static bool keep_listener(struct listeners *listeners, const struct endpoint *entry)
{
    struct listener *listener;
    DL_FOREACH (listeners->open, listener) {
        if (endpoint_equal(entry, &listener->asked) ||
            endpoint_equal(entry, &listener->socket.bound)) {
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
        if (!listener->wanted && listener->socket.bound.port == port) {
            socket_share_port(listener->socket.fd, share);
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
        if (listener->inherited && listener->socket.bound.port == port)
            return " (the socket unit holds this port: give it the same address as `listen`)";
    }
    return " (is headgate already running?)";
}

static bool stage_listener(struct listeners *listeners, const struct listener_config *entry,
                           struct config_error *error)
{
    const struct endpoint *endpoint = &entry->endpoint;
    struct listening_socket socket;
    bool share_port = share_with_leavers(listeners, endpoint->port, true);
    int cause = socket_listen(endpoint, share_port, &socket) ? 0 : errno;
    share_with_leavers(listeners, endpoint->port, false);

    if (entry->optional && (cause == EAFNOSUPPORT || cause == EADDRNOTAVAIL))
        return true;
    char text[ENDPOINT_TEXT_SIZE];
    if (cause != 0)
        return config_fail(error, "cannot listen on %s: %s%s", endpoint_format(endpoint, text),
                           strerror(cause), advice(listeners, endpoint->port, cause));
    struct listener *listener = listener_new(listeners, &socket, error);
    if (!listener)
        return false;
    listener->asked = *endpoint;
    DL_APPEND(listeners->staged, listener);
    return true;
}

static bool check_inherited(const struct listener *listener, const struct config *config,
                            struct config_error *error)
{
    const char *refusal = access_listener_refusal(config, &listener->socket.bound);
    char text[ENDPOINT_TEXT_SIZE];
    return !refusal || config_fail(error, "inherited socket %s: %s",
                                   endpoint_format(&listener->socket.bound, text), refusal);
}

bool listeners_stage(struct listeners *listeners, const struct config *config,
                     struct config_error *error)
{
    size_t entries = config->listener_count;
    struct listener *listener;
    DL_FOREACH (listeners->open, listener) {
        listener->wanted = listener->inherited;
        if (listener->inherited && !check_inherited(listener, config, error))
            return false;
        if (listener->inherited && config->listen_is_default)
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
    const char *remark = listener->inherited ? " (inherited)" : "";
    if (listener->socket.is_early)
        remark = " (once this machine has that address)";
    char text[ENDPOINT_TEXT_SIZE];
    log_line(LOG_INFO, "listening on %s%s", endpoint_format(&listener->socket.bound, text), remark);
    listener->announced = true;
}

void listeners_commit(struct listeners *listeners)
{
    struct listener *listener;
    struct listener *next;
    DL_FOREACH_SAFE (listeners->open, listener, next) {
        if (listener->wanted)
            continue;
        struct endpoint bound = listener->socket.bound;
        char text[ENDPOINT_TEXT_SIZE];
        listener_retire(listener);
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
        listener_free(&listeners->staged, listeners->staged);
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
        if (!listener->inherited)
            listener_retire(listener);
    }
}

void listeners_close(struct listeners *listeners)
{
    while (listeners->open)
        listener_free(&listeners->open, listeners->open);
}

const struct endpoint *listeners_first(const struct listeners *listeners)
{
    return &listeners->open->socket.bound;
}
