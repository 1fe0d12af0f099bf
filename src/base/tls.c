/*
 * OpenSSL never touches the socket. What it writes is gathered, so that a write never leaves it
 * with half a record and many records take one system call.
 */
#include "base/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <pthread.h>
#include <string.h>

enum {
    MOST_SEALED = 128 * KIB,
    RECORD_OVERHEAD = 64, /* at most */
};

struct tls {
    struct stream below;
    SSL *session;
    struct buffer ahead;   /* received before the layer was put on */
    struct buffer records; /* to be sent */
    size_t sealed;         /* how many of the bytes offered to send are in those */
    enum {
        INPUT_UNKNOWN,
        INPUT_DRAINED, /* the socket is empty, so reading it again would be in vain */
        INPUT_SPENT,   /* and all of it has been passed on: the next receive says EAGAIN */
        INPUT_BROKEN,  /* a socket reports that only once, and then what looks like a clean end */
    } input;
};

static int read_below(BIO *bio, char *into, int room)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (buffer_size(&tls->ahead) > 0) {
        size_t size = buffer_take(&tls->ahead, into, (size_t)room);
        if (buffer_size(&tls->ahead) == 0)
            buffer_free(&tls->ahead);
        return (int)size;
    }

    errno = EAGAIN;
    ssize_t size =
        tls->input == INPUT_UNKNOWN ? stream_receive(&tls->below, into, (size_t)room) : -1;
    if (size < 0 && errno == EAGAIN)
        BIO_set_retry_read(bio);
    else if (size > 0 && size < room && stream_can_splice(&tls->below))
        tls->input = INPUT_DRAINED;
    else if (size == 0)
        BIO_set_flags(bio, BIO_FLAGS_IN_EOF);
    return (int)size;
}

static int gather(BIO *bio, const char *data, int size)
{
    struct tls *tls = BIO_get_data(bio);
    return buffer_append(&tls->records, data, (size_t)size) ? size : -1;
}

static long control(BIO *bio, int command, long number UNUSED, void *pointer UNUSED)
{
    return command == BIO_CTRL_EOF ? BIO_test_flags(bio, BIO_FLAGS_IN_EOF) != 0
                                   : command == BIO_CTRL_FLUSH;
}

/* False, with errno, unless all were sent. */
static bool send_records(struct tls *tls)
{
    struct buffer *records = &tls->records;
    while (buffer_size(records) > 0) {
        ssize_t sent = stream_send(&tls->below, buffer_data(records), buffer_size(records));
        if (sent < 0)
            return false;
        buffer_drop(records, (size_t)sent);
    }
    buffer_free(records);
    return true;
}

/*
 * Says why a call of OpenSSL's did not succeed, and sends what it has written. That is a flight of
 * the handshake, which finds the socket empty, or something that can wait for the next data.
 */
static int conclude(struct tls *tls, int result)
{
    int error = result > 0 ? SSL_ERROR_NONE : SSL_get_error(tls->session, result);
    if (error == SSL_ERROR_SSL || error == SSL_ERROR_SYSCALL)
        ERR_clear_error();
    if (tls->sealed == 0)
        send_records(tls);
    return error;
}

/* OpenSSL tells why a call failed by the thread's queue of errors, which libcurl uses too. */
static void prepare(struct tls *tls)
{
    tls->input = INPUT_UNKNOWN;
    if (ERR_peek_error())
        ERR_clear_error();
}

static ssize_t receive(struct stream *stream, void *data, size_t room)
{
    struct tls *tls = stream->session;
    size_t filled = 0;
    int error = tls->input == INPUT_BROKEN ? SSL_ERROR_SYSCALL : SSL_ERROR_WANT_READ;
    if (tls->input < INPUT_SPENT) {
        prepare(tls);
        int result = 1;
        for (size_t size = 0; result > 0 && filled < room; filled += size) {
            size = 0;
            result = SSL_read_ex(tls->session, (char *)data + filled, room - filled, &size);
        }
        error = conclude(tls, result);
    }
    if (error == SSL_ERROR_SYSCALL || error == SSL_ERROR_SSL)
        tls->input = INPUT_BROKEN;
    else
        tls->input = filled > 0 && error == SSL_ERROR_WANT_READ ? INPUT_SPENT : INPUT_UNKNOWN;
    if (filled > 0 || error == SSL_ERROR_ZERO_RETURN)
        return (ssize_t)filled;
    errno = error == SSL_ERROR_WANT_READ ? EAGAIN : ECONNRESET;
    return -1;
}

static ssize_t send_data(struct stream *stream, const void *data, size_t size)
{
    struct tls *tls = stream->session;
    size = MIN(size, MOST_SEALED);
    size_t room = size + RECORD_OVERHEAD * howmany(size, SSL3_RT_MAX_PLAIN_LENGTH);
    if (tls->sealed == 0 && (!buffer_reserve(&tls->records, room) ||
                             !SSL_write_ex(tls->session, data, size, &tls->sealed))) {
        ERR_clear_error();
        errno = ECONNRESET;
        return -1;
    }
    if (!send_records(tls))
        return -1;
    size = tls->sealed;
    tls->sealed = 0;
    return (ssize_t)size;
}

static bool finish(struct stream *stream)
{
    struct tls *tls = stream->session;
    if (!(SSL_get_shutdown(tls->session) & SSL_SENT_SHUTDOWN) && SSL_shutdown(tls->session) < 0)
        ERR_clear_error();
    return (send_records(tls) || errno != EAGAIN) && stream_finish(&tls->below);
}

static void close_layer(struct stream *stream)
{
    struct tls *tls = stream->session;
    SSL_free(tls->session);
    stream_close(&tls->below);
    buffer_free(&tls->ahead);
    buffer_free(&tls->records);
    free(tls);
}

static BIO_METHOD *transport;

static void define_transport(void)
{
    transport = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
    if (!transport)
        return;
    BIO_meth_set_read(transport, read_below);
    BIO_meth_set_write(transport, gather);
    BIO_meth_set_ctrl(transport, control);
}

bool tls_wrap(struct stream *stream, SSL *session, struct buffer *ahead)
{
    static const struct stream_layer layer = {
        .receive = receive, .send = send_data, .close = close_layer, .finish = finish};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, define_transport);
    struct tls *tls = session && transport ? malloc(sizeof *tls) : NULL;
    BIO *bio = tls ? BIO_new(transport) : NULL;
    if (!bio) {
        free(tls);
        SSL_free(session);
        return false;
    }

    *tls = (struct tls){.below = *stream, .session = session};
    if (ahead) {
        tls->ahead = *ahead;
        *ahead = (struct buffer){0};
    }
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(session, bio, bio);
    SSL_set_read_ahead(session, 1);
    SSL_set_mode(session, SSL_MODE_RELEASE_BUFFERS);
    /* Many peers close without close_notify; what runs inside marks its own end. */
    SSL_set_options(session, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    *stream = (struct stream){stream->fd, &layer, tls};
    return true;
}

SSL *tls_session(const struct stream *stream)
{
    const struct tls *tls = stream->session;
    return tls->session;
}

static enum tls_progress progress_of(int error)
{
    if (error == SSL_ERROR_NONE)
        return TLS_DONE;
    if (error == SSL_ERROR_SSL)
        return TLS_FAILED;
    return error == SSL_ERROR_WANT_READ ? TLS_WAITS : TLS_CLOSED;
}

enum tls_progress tls_shake_hands(struct stream *stream)
{
    struct tls *tls = stream->session;
    prepare(tls);
    return progress_of(conclude(tls, SSL_do_handshake(tls->session)));
}

enum tls_progress tls_await_data(struct stream *stream)
{
    struct tls *tls = stream->session;
    char byte = 0;
    prepare(tls);
    return progress_of(conclude(tls, SSL_peek(tls->session, &byte, 1)));
}

bool tls_chose(const struct stream *stream, const char *protocol)
{
    const unsigned char *chosen = NULL;
    unsigned length = 0;
    SSL_get0_alpn_selected(tls_session(stream), &chosen, &length);
    return length == strlen(protocol) && (length == 0 || memcmp(chosen, protocol, length) == 0);
}
