#include "upstream/read_ahead.h"

#include <openssl/ssl.h>

bool read_ahead_has_bytes(const struct read_ahead *ahead)
{
    return ahead->tls && SSL_has_pending(ahead->tls);
}

/* If OpenSSL wants to read, it has only part of a record, and the socket will tell of the rest. */
static void report(struct task *task)
{
    struct read_ahead *ahead = CONTAINER_OF(task, struct read_ahead, report);
    if (read_ahead_has_bytes(ahead) && !SSL_want_read(ahead->tls) &&
        watched_events(ahead->watcher) & EV_READ)
        ev_invoke(ahead->loop->ev, ahead->watcher, EV_READ);
}

void read_ahead_report(struct read_ahead *ahead)
{
    if (ahead->tls)
        loop_defer(ahead->loop, &ahead->report);
}

/* This is told of every record, also of those that libcurl passes to no callback. */
static void on_record(int is_sent, int version UNUSED, int type UNUSED, const void *data UNUSED,
                      size_t size UNUSED, SSL *tls UNUSED, void *ahead)
{
    if (!is_sent)
        read_ahead_report(ahead);
}

void read_ahead_begin(struct read_ahead *ahead, SSL *tls, struct loop *loop, ev_io *watcher)
{
    *ahead = (struct read_ahead){tls, loop, watcher, {.run = report}};
    SSL_set_read_ahead(tls, 1);
    SSL_set_msg_callback(tls, on_record);
    SSL_set_msg_callback_arg(tls, ahead);
}

void read_ahead_let_go(struct read_ahead *ahead)
{
    if (ahead->tls)
        SSL_set_msg_callback(ahead->tls, NULL);
}

void read_ahead_end(struct read_ahead *ahead)
{
    if (ahead->tls)
        loop_cancel(ahead->loop, &ahead->report);
}
