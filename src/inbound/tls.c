/* An inspected connection: libmicrohttpd runs the TLS session, with a few things seen to here. */
#include "base/log.h"
#include "inbound/private.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum {
    SEQUENCE_NUMBER_SIZE = 8
};

struct tls {
    struct leaf *leaf;
    struct buffer hello; /* read before libmicrohttpd had the socket */
    gnutls_session_t session;
    bool has_shaken_hands, has_said_goodbye, is_muted;
    unsigned char muted_at[SEQUENCE_NUMBER_SIZE];
};

struct tls *tls_new(struct leaf *leaf, struct buffer *hello)
{
    struct tls *tls = calloc(1, sizeof *tls);
    if (tls) {
        tls->leaf = leaf;
        tls->hello = *hello;
        *hello = (struct buffer){0};
    }
    return tls;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    leaf_release(tls->leaf);
    buffer_free(&tls->hello);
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

static ssize_t pull(gnutls_transport_ptr_t context, void *into, size_t room)
{
    struct client *client = context;
    struct tls *tls = client->tls;
    if (buffer_size(&tls->hello) > 0)
        return (ssize_t)buffer_take(&tls->hello, into, room);
    buffer_free(&tls->hello);

    ssize_t size = recv(client->stream.fd, into, room, 0);
    /* 0.9.75 would poll without pause until the handshake went on. */
    if (size < 0 && errno == EAGAIN && !tls->has_shaken_hands) {
        client_suspend(client);
        client_watch(client, EPOLLIN);
        errno = EAGAIN;
    }
    return size;
}

static ssize_t push(gnutls_transport_ptr_t context, const giovec_t *pieces, int count)
{
    struct client *client = context;
    const struct msghdr message = {.msg_iov = (giovec_t *)pieces, .msg_iovlen = (size_t)count};
    if (!client->tls->is_muted)
        return sendmsg(client->stream.fd, &message, MSG_NOSIGNAL);
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += pieces[i].iov_len;
    return (ssize_t)size;
}

void tls_mute(struct tls *tls)
{
    gnutls_record_get_state(tls->session, 0, NULL, NULL, NULL, tls->muted_at);
    tls->is_muted = true;
}

/* The numbers of the dropped records are safe to use again, since nobody has seen those. */
void tls_unmute(struct tls *tls)
{
    if (tls->is_muted)
        gnutls_record_set_state(tls->session, 0, tls->muted_at);
    tls->is_muted = false;
}

static int on_finished(gnutls_session_t session, unsigned type UNUSED, unsigned when UNUSED,
                       unsigned is_incoming, const gnutls_datum_t *message UNUSED)
{
    client_of(session)->tls->has_shaken_hands |= is_incoming != 0;
    return 0;
}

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
    struct client *client = stream->session;
    return as_system_call(gnutls_record_recv(client->tls->session, data, size));
}

static ssize_t send_record(struct stream *stream, const void *data, size_t size)
{
    struct client *client = stream->session;
    return as_system_call(gnutls_record_send(client->tls->session, data, size));
}

static void close_client(struct stream *stream)
{
    client_close(stream->session);
}

static const struct stream_layer tls_layer = {receive_record, send_record, close_client};

void tls_attach(struct client *client)
{
    struct tls *tls = client->tls;
    client->stream.layer = &tls_layer;
    client->stream.session = client;
    tls->session = MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)
                       ->tls_session;
    gnutls_transport_set_ptr(tls->session, client);
    gnutls_transport_set_pull_function(tls->session, pull);
    gnutls_transport_set_vec_push_function(tls->session, push);
    gnutls_handshake_set_hook_function(tls->session, GNUTLS_HANDSHAKE_FINISHED, GNUTLS_HOOK_POST,
                                       on_finished);
}

void tls_say_goodbye(struct tls *tls)
{
    if (!tls || !tls->has_shaken_hands || tls->has_said_goodbye)
        return;
    tls->has_said_goodbye = true;
    tls_unmute(tls);
    gnutls_bye(tls->session, GNUTLS_SHUT_WR);
}

/* Some clients check the certificate after the handshake, and then just close. */
void tls_log_unused(const struct tls *tls)
{
    static struct log_throttle throttles[2];
    log_throttled(
        &throttles[tls->has_shaken_hands], LOG_WARNING,
        "%s: a client %s the inspection certificate; have it trust what `headgate ca` "
        "prints (under `run`, the file $HEADGATE_CA), or set inspect = false for the host",
        tls->leaf->name,
        tls->has_shaken_hands ? "left without a request, and may have rejected"
                              : "broke off the handshake, and probably rejects");
}
