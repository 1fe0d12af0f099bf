#include "inbound/http1/http1.h"

#include "base/log.h"
#include "inbound/http1/steps.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    LARGEST_SMALL_HEAD = BLOCK_SMALL / 3, /* with its index */
};

/* Who reads the next request. */

enum upcoming {
    UPCOMING_NOTHING,
    UPCOMING_END,
    UPCOMING_CONNECT,
    UPCOMING_SMALL, /* one short GET, and no more */
    UPCOMING_OTHER,
};

static bool is_small_head(const char *text, size_t size)
{
    size_t needed = size;
    for (const char *end = text; (end = strpbrk(end, "\n;,")); end++)
        needed += BLOCK_BYTES_PER_VALUE;
    return needed < LARGEST_SMALL_HEAD && head_length(text, size) == size;
}

static enum upcoming look_ahead(const struct http1 *http1)
{
    static struct log_throttle throttle;
    char text[LARGEST_SMALL_HEAD];
    ssize_t size = recv(http1->client.stream.fd, text, sizeof text - 1, MSG_PEEK);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? UPCOMING_NOTHING : UPCOMING_END;
    text[size] = '\0';
    if (strncmp(text, "CONNECT ", strlen("CONNECT ")) == 0)
        return UPCOMING_CONNECT;
    if (strncmp(text, "GET ", strlen("GET ")) == 0 && is_small_head(text, (size_t)size))
        return UPCOMING_SMALL;
    if (http1->stage == HTTP1_NEW && !http1->client.stream.layer && iscntrl((unsigned char)*text) &&
        !isspace((unsigned char)*text))
        log_throttled(&throttle, LOG_WARNING,
                      "a client sent something other than an HTTP request; this is not a SOCKS or "
                      "HTTPS proxy, so its URL must begin with http://");
    return UPCOMING_OTHER;
}

static void lend_to_library(struct http1 *http1, enum block_size block_size)
{
    struct client *client = &http1->client;
    http1->lends_socket = http1_listen(http1);
    if (http1->lends_socket &&
        member_join(&http1->member, &client->inbound->http1->shards, client->stream.fd, block_size))
        http1_enter(http1, HTTP1_AWAITS_HEAD);
    else
        http1_destroy(http1);
}

/* For a connection that libmicrohttpd does not have. Returns whether anything had come. */
static bool take_next_request(struct http1 *http1)
{
    enum upcoming upcoming = look_ahead(http1);
    if (upcoming == UPCOMING_SMALL || upcoming == UPCOMING_OTHER)
        lend_to_library(http1, upcoming == UPCOMING_SMALL ? BLOCK_SMALL : BLOCK_LARGE);
    else if (upcoming == UPCOMING_CONNECT && intake_begin(http1))
        connect_head_read(http1->request);
    else if (upcoming != UPCOMING_NOTHING)
        http1_destroy(http1);
    return upcoming != UPCOMING_NOTHING;
}

/* Parked, a connection can be given to another reader, or a larger block. */
static void wake_from_rest(struct http1 *http1)
{
    enum upcoming upcoming = look_ahead(http1);
    bool must_move = upcoming == UPCOMING_CONNECT ||
                     (upcoming == UPCOMING_OTHER && http1->member.block_size == BLOCK_SMALL);
    if (!must_move || http1_bytes_ahead(http1) != 0 || !http1_park(http1))
        member_resume(&http1->member);
}

/* Once used, libmicrohttpd's block is resident in full; a parked connection has none. */
static void end_rest(struct http1 *http1)
{
    int64_t ahead = http1_bytes_ahead(http1);
    if (ahead == 0 && http1_park(http1))
        return;
    member_resume(&http1->member);
    if (ahead > 0 || look_ahead(http1) >= UPCOMING_CONNECT)
        http1_enter(http1, HTTP1_AWAITS_HEAD);
    else if (http1->has_hung_up)
        http1_close(http1);
    else
        http1_enter(http1, HTTP1_IDLE);
}

/* Events. */

static void on_suspended(struct member *member)
{
    struct http1 *http1 = CONTAINER_OF(member, struct http1, member);
    if (http1->stage == HTTP1_RESTS)
        http1_listen(http1);
}

static void on_gone(struct member *member)
{
    struct http1 *http1 = CONTAINER_OF(member, struct http1, member);
    http1_end_request(http1, false);
    if (http1->stage != HTTP1_PARKED || !http1_listen(http1))
        http1_destroy(http1);
}

/* A client that has closed cannot be told from one that has only stopped sending. */
static void on_hang_up(struct http1 *http1)
{
    http1->has_hung_up = true;
    if (http1->stage != HTTP1_BUSY || !http1->request) {
        http1_hasten(http1);
        member_resume(&http1->member);
    } else if (http1->request->base.head.target.form != TARGET_AUTHORITY) {
        http1_close(http1);
    }
}

static void on_events(void *subject, uint32_t events)
{
    struct http1 *http1 = subject;
    struct http1_request *request = http1->request;
    if (!http1->member.shard && (http1->stage == HTTP1_NEW || http1->stage == HTTP1_PARKED)) {
        take_next_request(http1);
        return;
    }
    if (!http1->member.shard && http1->stage == HTTP1_AWAITS_HEAD) {
        connect_head_read(request);
        return;
    }
    if (http1->polled == POLLED_FOR_BYTES && http1->stage == HTTP1_RESTS && events == EPOLLIN) {
        wake_from_rest(http1);
        return;
    }
    /* Else these bytes are not about to be read, and would be reported without end. */
    if (http1->polled == POLLED_FOR_BYTES)
        http1_watch(http1, 0);

    if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR) && !(request && direct_lingers(request))) {
        on_hang_up(http1);
    } else if (request) {
        loop_defer(http1->client.inbound->loop, &request->flush);
    } else {
        http1_watch(http1, 0);
        member_resume(&http1->member);
    }
}

static void close_client(struct client *client)
{
    http1_close(CONTAINER_OF(client, struct http1, client));
}

static void on_deadline(struct client *client)
{
    struct http1 *http1 = CONTAINER_OF(client, struct http1, client);
    bool is_unread = http1->stage == HTTP1_NEW || http1->stage == HTTP1_PARKED;
    if (http1->stage == HTTP1_RESTS)
        end_rest(http1);
    else if (is_unread && look_ahead(http1) >= UPCOMING_CONNECT)
        client_set_deadline(client, client->inbound->head_timeout);
    else
        http1_close(http1);
}

static void drain(struct client *client)
{
    struct http1 *http1 = CONTAINER_OF(client, struct http1, client);
    if (http1->stage == HTTP1_NEW || http1->stage == HTTP1_AWAITS_HEAD)
        http1_hasten(http1);
    else if (http1->stage == HTTP1_RESTS || http1->stage == HTTP1_IDLE)
        end_rest(http1);
    else if (http1->stage == HTTP1_PARKED)
        client_set_deadline(client, 0);
}

bool http1_adopt(struct inbound *inbound, struct stream *stream, void *caller)
{
    static const struct client_methods methods = {drain, on_deadline, close_client};
    struct http1 *http1 = calloc(1, sizeof *http1);
    if (!http1)
        return false;
    client_init(&http1->client, &methods, inbound, stream, caller);
    http1_enter(http1, HTTP1_NEW);
    if (!take_next_request(http1) && !http1_listen(http1))
        http1_destroy(http1);
    return true;
}

struct http1_commons *http1_commons_new(struct loop *loop)
{
    static const struct shard_events events = {intake_on_target, intake_on_step,
                                               intake_on_completed, on_suspended, on_gone};
    struct http1_commons *commons = malloc(sizeof *commons);
    if (!commons || !poller_init(&commons->poller, loop, on_events)) {
        free(commons);
        return NULL;
    }
    commons->shards = (struct shards){.loop = loop, .events = &events};
    commons->dead_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (commons->dead_socket >= 0)
        return commons;
    http1_commons_free(commons);
    return NULL;
}

void http1_commons_free(struct http1_commons *commons)
{
    shards_destroy(&commons->shards);
    poller_destroy(&commons->poller, commons->shards.loop);
    if (commons->dead_socket >= 0)
        close(commons->dead_socket);
    free(commons);
}
