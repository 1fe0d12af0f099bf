/*
 * An inspected connection. libmicrohttpd runs the TLS session, but its bytes pass through the two
 * transport functions here, which save system calls and can hold back or drop what it sends.
 */
#include "base/log.h"
#include "inbound/private.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>

/* A client that checks the certificate after the handshake has left by then, if it objects. */
static const nanos TIME_TO_OBJECT = 5 * SECOND;

enum {
    SEQUENCE_NUMBER_SIZE = 8,
    /* GnuTLS asks for a record's header and its body separately. */
    READ_AHEAD = 2 * KIB,
};

enum outlet {
    OUTLET_OPEN,
    OUTLET_HOLDS_ONE,
    OUTLET_MUTED,
};

struct tls {
    struct leaf *leaf;
    gnutls_session_t session;
    struct buffer ahead; /* read, but not yet asked for; at first the hello */
    struct buffer held;  /* goes out with the next write */
    enum outlet outlet;
    unsigned char muted_at[SEQUENCE_NUMBER_SIZE];
    nanos shook_hands_at; /* 0 until then */
    bool has_said_goodbye;
};

struct tls *tls_new(struct leaf *leaf, struct buffer *hello)
{
    struct tls *tls = calloc(1, sizeof *tls);
    if (tls) {
        tls->leaf = leaf;
        tls->ahead = *hello;
        *hello = (struct buffer){0};
    }
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    leaf_release(tls->leaf);
    buffer_free(&tls->ahead);
    buffer_free(&tls->held);
    free(tls);
}

static struct client *client_of(gnutls_session_t session)
{
    return gnutls_transport_get_ptr(session);
}

int tls_give_certificate(gnutls_session_t session, const struct gnutls_cert_retr_st *asked UNUSED,
                         gnutls_pcert_st **chain, unsigned *length, gnutls_ocsp_data_st **ocsp,
                         unsigned *ocsp_length, gnutls_privkey_t *key, unsigned *flags)
{
    struct leaf *leaf = client_of(session)->tls->leaf;
    *chain = &leaf->certificate;
    *length = 1;
    *key = leaf->key;
    *ocsp = NULL;
    *ocsp_length = 0;
    *flags = 0;
    return 0;
}

/* The transport. */

static ssize_t receive(int fd, struct buffer *ahead, void *into, size_t room)
{
    if (buffer_size(ahead) == 0) {
        if (room >= READ_AHEAD || !buffer_reserve(ahead, READ_AHEAD))
            return recv(fd, into, room, 0);
        ssize_t size = recv(fd, ahead->memory + ahead->end, READ_AHEAD, 0);
        if (size <= 0)
            return size;
        ahead->end += (size_t)size;
    }
    return (ssize_t)buffer_take(ahead, into, room);
}

static ssize_t pull(gnutls_transport_ptr_t context, void *into, size_t room)
{
    struct client *client = context;
    ssize_t size = receive(client->stream.fd, &client->tls->ahead, into, room);
    /* 0.9.75 would poll without pause until the handshake went on. */
    if (size < 0 && errno == EAGAIN && !client->tls->shook_hands_at) {
        client_suspend(client);
        client_watch(client, EPOLLIN);
        errno = EAGAIN;
    }
    return size;
}

/* Returns how much of `data` was sent. */
static ssize_t send_behind(int fd, struct buffer *held, const void *data, size_t size)
{
    size_t held_size = buffer_size(held);
    struct iovec pieces[] = {{buffer_data(held), held_size}, {(void *)data, size}};
    ssize_t sent = sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (sent < 0)
        return sent;
    buffer_drop(held, MIN((size_t)sent, held_size));
    errno = EAGAIN;
    return (size_t)sent > held_size ? sent - (ssize_t)held_size : -1;
}

static ssize_t push(gnutls_transport_ptr_t context, const void *data, size_t size)
{
    struct client *client = context;
    struct tls *tls = client->tls;
    if (tls->outlet == OUTLET_MUTED)
        return (ssize_t)size;
    bool holds = tls->outlet == OUTLET_HOLDS_ONE;
    tls->outlet = OUTLET_OPEN;
    if (holds && buffer_append(&tls->held, data, size))
        return (ssize_t)size;
    return send_behind(client->stream.fd, &tls->held, data, size);
}

bool tls_has_input(const struct tls *tls)
{
    return buffer_size(&tls->ahead) > 0 || gnutls_record_check_pending(tls->session) > 0;
}

void tls_hold_next_record(struct tls *tls)
{
    tls->outlet = OUTLET_HOLDS_ONE;
}

void tls_mute(struct tls *tls)
{
    gnutls_record_get_state(tls->session, 0, NULL, NULL, NULL, tls->muted_at);
    tls->outlet = OUTLET_MUTED;
}

/* The numbers of the dropped records are safe to use again, since nobody has seen those. */
void tls_unmute(struct tls *tls)
{
    if (tls->outlet == OUTLET_MUTED)
        gnutls_record_set_state(tls->session, 0, tls->muted_at);
    tls->outlet = OUTLET_OPEN;
}

/* The stream, for what is sent and received past libmicrohttpd. */

static ssize_t as_system_call(ssize_t result)
{
    /* Many clients close without close_notify; what runs inside marks its own end. */
    if (result >= 0 || result == GNUTLS_E_PREMATURE_TERMINATION)
        return MAX(result, 0);
    errno = result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED ? EAGAIN : ECONNRESET;
    return -1;
}

static ssize_t receive_record(struct stream *stream, void *data, size_t size)
{
    struct tls *tls = ((struct client *)stream->session)->tls;
    ssize_t result = 0;
    /* A key update also gives "again", whatever lies behind it. */
    do
        result = gnutls_record_recv(tls->session, data, size);
    while (result == GNUTLS_E_AGAIN && buffer_size(&tls->ahead) > 0);
    return as_system_call(result);
}

static ssize_t send_record(struct stream *stream, const void *data, size_t size)
{
    struct tls *tls = ((struct client *)stream->session)->tls;
    ssize_t result = gnutls_record_send(tls->session, data, size);
    /* libmicrohttpd leaves the socket corked, and pushes out its own writes in this way too. */
    const int on = 1;
    if (result > 0)
        setsockopt(stream->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return as_system_call(result);
}

static void close_client(struct stream *stream)
{
    client_close(stream->session);
}

static const struct stream_layer tls_layer = {receive_record, send_record, close_client};

/* The beginning and the end. */

static int on_handshake_message(gnutls_session_t session, unsigned type, unsigned when UNUSED,
                                unsigned is_incoming, const gnutls_datum_t *message UNUSED)
{
    struct client *client = client_of(session);
    if (is_incoming && type == GNUTLS_HANDSHAKE_FINISHED)
        client->tls->shook_hands_at = clock_now();
    /* libmicrohttpd takes the "again" that follows for an empty socket; a resume has it read on. */
    if (is_incoming && type == GNUTLS_HANDSHAKE_KEY_UPDATE && !client->is_suspended) {
        client_suspend(client);
        client_resume(client);
    }
    return 0;
}

void tls_attach(struct client *client)
{
    struct tls *tls = client->tls;
    client->stream.layer = &tls_layer;
    client->stream.session = client;
    tls->session = MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)
                       ->tls_session;
    gnutls_transport_set_ptr(tls->session, client);
    gnutls_transport_set_pull_function(tls->session, pull);
    gnutls_transport_set_push_function(tls->session, push);
    gnutls_handshake_set_hook_function(tls->session, GNUTLS_HANDSHAKE_ANY, GNUTLS_HOOK_POST,
                                       on_handshake_message);
}

void tls_say_goodbye(struct tls *tls)
{
    if (!tls || !tls->shook_hands_at || tls->has_said_goodbye)
        return;
    tls->has_said_goodbye = true;
    tls_unmute(tls);
    gnutls_bye(tls->session, GNUTLS_SHUT_WR);
}

void tls_note_use(struct tls *tls)
{
    atomic_store_explicit(&tls->leaf->was_accepted, true, memory_order_relaxed);
}

/*
 * Some clients check the certificate after the handshake, and then just close. So does one that has
 * opened more connections than it needs, which is the likelier once the certificate has been used.
 */
void tls_log_unused(const struct tls *tls)
{
    static struct log_throttle throttles[2];
    bool is_unclear = tls->shook_hands_at != 0;
    if (is_unclear && clock_now() - tls->shook_hands_at > TIME_TO_OBJECT)
        return;
    log_throttled(
        &throttles[is_unclear], is_unclear && tls->leaf->was_accepted ? LOG_INFO : LOG_WARNING,
        "%s: a client %s the inspection certificate; have it trust what `headgate ca` "
        "prints (under `run`, the file $HEADGATE_CA), or set inspect = false for the host",
        tls->leaf->name,
        is_unclear ? "left without a request, and may have rejected"
                   : "broke off the handshake, and probably rejects");
}
