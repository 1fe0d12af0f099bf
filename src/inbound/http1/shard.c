#include "inbound/http1/shard.h"

#include "base/descriptors.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

static const nanos RETRY_DELAY = 20 * MILLISECOND;

enum {
    SHARD_SIZE = 128,
    MOST_FRUITLESS_RUNS = 64,
    DAEMON_DESCRIPTORS = 2,
};

struct shard {
    struct shards *shards;
    struct MHD_Daemon *daemon;
    struct shard **with_room; /* the list that it is on while it has room */
    unsigned count, suspended;
    struct member *to_suspend;
    ev_io watcher;
    struct task run;
    unsigned fruitless_runs;
    ev_timer retry;
    struct shard *prev, *next;
};

/* A resume does not make the daemon's descriptor readable, so whoever resumes calls this. */
static void run_soon(struct shard *shard)
{
    shard->fruitless_runs = 0;
    loop_defer(shard->shards->loop, &shard->run);
}

/* Members. */

static void set_state(struct member *member, enum member_state state)
{
    struct shard *shard = member->shard;
    if (member->state == MEMBER_TO_SUSPEND)
        DL_DELETE(shard->to_suspend, member);
    shard->suspended -= member->state == MEMBER_SUSPENDED;
    member->state = state;
    shard->suspended += member->state == MEMBER_SUSPENDED;
    if (member->state == MEMBER_TO_SUSPEND)
        DL_APPEND(shard->to_suspend, member);
}

void member_suspend(struct member *member)
{
    if (!member->shard || member->state == MEMBER_SUSPENDED)
        return;
    MHD_suspend_connection(member->connection);
    set_state(member, MEMBER_SUSPENDED);
}

void member_suspend_soon(struct member *member)
{
    if (member->shard && member->state == MEMBER_ACTIVE)
        set_state(member, MEMBER_TO_SUSPEND);
}

void member_note_progress(struct member *member)
{
    member->shard->fruitless_runs = 0;
    if (member->state == MEMBER_TO_SUSPEND)
        set_state(member, MEMBER_ACTIVE);
}

/* Resuming a connection that is not suspended would cancel its next suspension. */
void member_resume(struct member *member)
{
    if (member->state == MEMBER_ACTIVE)
        return;
    if (member->state == MEMBER_SUSPENDED)
        MHD_resume_connection(member->connection);
    set_state(member, MEMBER_ACTIVE);
    run_soon(member->shard);
}

void member_run_soon(struct member *member)
{
    run_soon(member->shard);
}

void member_see_off(struct member *member)
{
    microhttpd_keep_in_view(member->connection);
    run_soon(member->shard);
}

struct member *member_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code)
{
    struct shards *shards = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = shards->arriving;
        shards->arriving->connection = connection;
        return;
    }
    struct member *member = *slot;
    struct shard *shard = member->shard;
    if (!shard)
        return; /* member_join is failing */
    if (shard->count-- == SHARD_SIZE)
        DL_APPEND(*shard->with_room, shard);
    set_state(member, MEMBER_ACTIVE);
    *member = (struct member){0};
    shards->events->on_gone(member);
}

/* Daemons. */

static void destroy(struct shard *shard)
{
    struct loop *loop = shard->shards->loop;
    DL_DELETE(*shard->with_room, shard);
    ev_io_stop(loop->ev, &shard->watcher);
    ev_timer_stop(loop->ev, &shard->retry);
    loop_cancel(loop, &shard->run);
    MHD_stop_daemon(shard->daemon);
    descriptors_count(-DAEMON_DESCRIPTORS);
    free(shard);
}

/* When a chunk's size line fills its buffer, 0.9.75 asks to be run for ever and does nothing. */
static void run_again(struct shard *shard)
{
    if (++shard->fruitless_runs < MOST_FRUITLESS_RUNS)
        loop_defer(shard->shards->loop, &shard->run);
    else
        loop_set_timer(shard->shards->loop, &shard->retry, RETRY_DELAY);
}

static void run(struct task *task)
{
    struct shard *shard = CONTAINER_OF(task, struct shard, run);
    MHD_run(shard->daemon);
    while (shard->to_suspend) {
        struct member *member = shard->to_suspend;
        member_suspend(member);
        shard->shards->events->on_suspended(member);
    }

    MHD_UNSIGNED_LONG_LONG wait = 0;
    if (shard->count == 0 && shard != *shard->with_room)
        destroy(shard);
    else if (shard->suspended < shard->count && MHD_get_timeout(shard->daemon, &wait) == MHD_YES &&
             wait == 0)
        run_again(shard);
}

static void on_retry(struct ev_loop *ev UNUSED, ev_timer *retry, int events UNUSED)
{
    struct shard *shard = CONTAINER_OF(retry, struct shard, retry);
    loop_defer(shard->shards->loop, &shard->run);
}

static void on_ready(struct ev_loop *ev UNUSED, ev_io *watcher, int events UNUSED)
{
    run_soon(CONTAINER_OF(watcher, struct shard, watcher));
}

static size_t leave_escaped(void *context UNUSED, struct MHD_Connection *connection UNUSED,
                            char *text)
{
    return strlen(text);
}

static struct MHD_Daemon *start_daemon(struct shards *shards, enum block_size block_size)
{
    /* TURBO also keeps it from shutting down a socket that it closes. Its strict mode is left off:
     * http/request.c makes those checks and more, and answers with the cause. */
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_TURBO |
                     MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE | microhttpd_single_threaded();
    const struct shard_events *events = shards->events;
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, events->on_step, NULL,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)block_size,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, shards,
        MHD_OPTION_URI_LOG_CALLBACK, events->on_target, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, events->on_completed, NULL,
        MHD_OPTION_END);
    /* clang-format on */
}

static struct shard *shard_with_room(struct shards *shards, enum block_size block_size)
{
    struct shard **with_room = &shards->with_room[block_size == BLOCK_LARGE];
    if (*with_room)
        return *with_room;
    struct shard *shard = calloc(1, sizeof *shard);
    if (!shard || !(shard->daemon = start_daemon(shards, block_size))) {
        free(shard);
        return NULL;
    }
    shard->shards = shards;
    shard->with_room = with_room;
    shard->run.run = run;
    ev_timer_init(&shard->retry, on_retry, 0, 0);
    int fd = MHD_get_daemon_info(shard->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ev_io_init(&shard->watcher, on_ready, fd, EV_READ);
    ev_io_start(shards->loop->ev, &shard->watcher);
    descriptors_count(DAEMON_DESCRIPTORS);
    DL_APPEND(*with_room, shard);
    return shard;
}

bool member_join(struct member *member, struct shards *shards, int fd, enum block_size block_size)
{
    struct shard *shard = shard_with_room(shards, block_size);
    if (!shard) {
        close(fd);
        return false;
    }
    /* libmicrohttpd insists on an address, which nothing here asks it for. */
    static const struct sockaddr_in unused = {.sin_family = AF_INET};
    shards->arriving = member;
    if (MHD_add_connection(shard->daemon, fd, (const struct sockaddr *)&unused, sizeof unused) !=
        MHD_YES)
        return false;

    member->shard = shard;
    member->block_size = block_size;
    if (++shard->count == SHARD_SIZE)
        DL_DELETE(*shard->with_room, shard);
    run_soon(shard);
    return true;
}

void shards_destroy(struct shards *shards)
{
    struct shard *shard = NULL;
    struct shard *next = NULL;
    for (size_t i = 0; i < COUNT_OF(shards->with_room); i++)
        DL_FOREACH_SAFE (shards->with_room[i], shard, next)
            destroy(shard);
}
