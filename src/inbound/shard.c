/*
 * Whenever a connection is resumed, libmicrohttpd looks through all the suspended ones. Spreading
 * connections over many small daemons keeps that short however many calls wait.
 */
#include "base/descriptors.h"
#include "inbound/private.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <utlist.h>

static const nanos NAP = 20 * MILLISECOND;

enum {
    SHARD_SIZE = 128,
    MOST_FRUITLESS_RUNS = 64,
    DAEMON_DESCRIPTORS = 2,
    /* MHD_USE_NO_THREAD_SAFETY, which 0.9.75 lacks and ignores. */
    SINGLE_THREADED = 1 << 19,
};

struct shard {
    struct inbound *inbound;
    struct MHD_Daemon *daemon;
    struct shard **with_room; /* the list that it is on while it has room */
    unsigned count, suspended;
    struct client *drowsy;
    ev_io watcher;
    struct task run;
    unsigned fruitless_runs;
    ev_timer nap;
    struct shard *prev, *next;
};

static void destroy(struct shard *shard)
{
    struct inbound *inbound = shard->inbound;
    DL_DELETE(*shard->with_room, shard);
    ev_io_stop(inbound->loop->ev, &shard->watcher);
    ev_timer_stop(inbound->loop->ev, &shard->nap);
    loop_cancel(inbound->loop, &shard->run);
    MHD_stop_daemon(shard->daemon);
    descriptors_count(-DAEMON_DESCRIPTORS);
    free(shard);
}

/* When a chunk's size line fills its buffer, 0.9.75 asks to be run for ever and does nothing. */
static void run_again(struct shard *shard)
{
    if (++shard->fruitless_runs < MOST_FRUITLESS_RUNS)
        loop_defer(shard->inbound->loop, &shard->run);
    else
        loop_set_timer(shard->inbound->loop, &shard->nap, NAP);
}

/*
 * Left to itself, libmicrohttpd adds a connection to its epoll set after each response, removes it
 * at the next suspension, and tries a read in vain at the resume. A connection that is suspended
 * between runs, both for its response and for its next request, costs none of those.
 */
void shard_lull(struct client *client)
{
    if (!client->drowsy_prev)
        DL_APPEND2(client->shard->drowsy, client, drowsy_prev, drowsy_next);
}

void shard_rouse(struct client *client)
{
    if (!client->drowsy_prev)
        return;
    DL_DELETE2(client->shard->drowsy, client, drowsy_prev, drowsy_next);
    client->drowsy_prev = NULL;
}

static void run(struct task *task)
{
    struct shard *shard = CONTAINER_OF(task, struct shard, run);
    MHD_run(shard->daemon);
    while (shard->drowsy) {
        struct client *client = shard->drowsy;
        shard_rouse(client);
        client_doze(client);
    }

    MHD_UNSIGNED_LONG_LONG wait = 0;
    if (shard->count == 0 && shard != *shard->with_room)
        destroy(shard);
    else if (shard->suspended < shard->count && MHD_get_timeout(shard->daemon, &wait) == MHD_YES &&
             wait == 0)
        run_again(shard);
}

void shard_set_suspended(struct client *client, bool is_suspended)
{
    client->shard->suspended += (unsigned)(is_suspended - client->is_suspended);
    client->is_suspended = is_suspended;
}

void shard_note_progress(struct shard *shard)
{
    shard->fruitless_runs = 0;
}

/* A resume does not make the daemon's descriptor readable, so whoever resumes calls this. */
void shard_run_soon(struct shard *shard)
{
    shard_note_progress(shard);
    loop_defer(shard->inbound->loop, &shard->run);
}

static void on_nap_end(struct ev_loop *ev UNUSED, ev_timer *nap, int events UNUSED)
{
    struct shard *shard = CONTAINER_OF(nap, struct shard, nap);
    loop_defer(shard->inbound->loop, &shard->run);
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    shard_run_soon(CONTAINER_OF(watcher, struct shard, watcher));
}

static size_t leave_escaped(void *context UNUSED, struct MHD_Connection *connection UNUSED,
                            char *text)
{
    return __builtin_strlen(text);
}

static struct MHD_Daemon *start_daemon(struct inbound *inbound, bool has_tls)
{
    /* TURBO also keeps it from shutting down a socket that it closes. Its strict mode is left off:
     * http/request.c makes those checks and more, and answers with the cause. */
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_TURBO |
                     MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE | SINGLE_THREADED |
                     (has_tls ? MHD_USE_TLS : 0);
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, request_on_step, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)POOL_SIZE,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_NOTIFY_CONNECTION, client_on_connection, inbound,
        MHD_OPTION_URI_LOG_CALLBACK, request_on_target, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, request_on_completed, NULL,
        has_tls ? MHD_OPTION_HTTPS_CERT_CALLBACK2 : MHD_OPTION_END, tls_give_certificate,
        MHD_OPTION_END);
    /* clang-format on */
}

static struct shard *create(struct inbound *inbound, bool has_tls)
{
    struct shard *shard = calloc(1, sizeof *shard);
    if (!shard || !(shard->daemon = start_daemon(inbound, has_tls))) {
        free(shard);
        return NULL;
    }
    shard->inbound = inbound;
    shard->with_room = &inbound->shards_with_room[has_tls];
    shard->run.run = run;
    ev_timer_init(&shard->nap, on_nap_end, 0, 0);
    int fd = MHD_get_daemon_info(shard->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ev_io_init(&shard->watcher, on_ready, fd, EV_READ);
    ev_io_start(inbound->loop->ev, &shard->watcher);
    descriptors_count(DAEMON_DESCRIPTORS);
    DL_APPEND(*shard->with_room, shard);
    return shard;
}

bool shard_add(struct client *client)
{
    struct inbound *inbound = client->inbound;
    struct shard *shard = inbound->shards_with_room[client->tls != NULL];
    if (!shard)
        shard = create(inbound, client->tls != NULL);
    if (!shard)
        return false;

    /* libmicrohttpd insists on an address, which nothing here asks it for. */
    static const struct sockaddr_in unused = {.sin_family = AF_INET};
    int fd = client->tls ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : client->stream.fd;
    client->owns_socket = client->tls != NULL;
    inbound->arriving = client;
    if (fd < 0 || MHD_add_connection(shard->daemon, fd, (const struct sockaddr *)&unused,
                                     sizeof unused) != MHD_YES)
        return false;

    client->shard = shard;
    if (++shard->count == SHARD_SIZE)
        DL_DELETE(*shard->with_room, shard);
    shard_run_soon(shard);
    return true;
}

void shard_remove(struct client *client)
{
    struct shard *shard = client->shard;
    shard_rouse(client);
    if (shard->count-- == SHARD_SIZE)
        DL_APPEND(*shard->with_room, shard);
    shard_set_suspended(client, false);
    client->shard = NULL;
    client->connection = NULL;
}

void shards_free(struct inbound *inbound)
{
    struct shard *shard = NULL;
    struct shard *next = NULL;
    for (size_t i = 0; i < COUNT_OF(inbound->shards_with_room); i++)
        DL_FOREACH_SAFE (inbound->shards_with_room[i], shard, next)
            destroy(shard);
}
