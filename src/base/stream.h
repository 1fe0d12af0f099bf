/* One end of a two-way byte stream: a non-blocking socket, perhaps with a library on top. */
#pragma once

#include "base/common.h"

#include <sys/types.h>

struct stream;

struct stream_layer {
    /* Both NULL if the descriptor may be read, written and spliced directly. */
    ssize_t (*receive)(struct stream *stream, void *data, size_t size);
    ssize_t (*send)(struct stream *stream, const void *data, size_t size);
    void (*close)(struct stream *stream);
    /* Each may be NULL, and then the socket's own way is used. */
    bool (*finish)(struct stream *stream);
    void (*reset)(struct stream *stream);
    /* How many bytes have been put into the socket, if the layer puts them there. */
    uint64_t (*bytes_fed)(const struct stream *stream);
};

struct stream {
    int fd;
    const struct stream_layer *layer; /* NULL for a bare socket */
    void *session;                    /* the layer's */
};

static inline bool stream_can_splice(const struct stream *stream)
{
    return !stream->layer || !stream->layer->receive;
}

/* Leaves the source without a descriptor. */
static inline struct stream stream_move(struct stream *from)
{
    struct stream stream = *from;
    *from = (struct stream){.fd = -1};
    return stream;
}

/*
 * As recv and send. A layer may hold bytes that the descriptor does not show, so receive until
 * EAGAIN before waiting; after EAGAIN from a send, offer the same bytes again.
 */
ssize_t stream_receive(struct stream *stream, void *data, size_t size);
ssize_t stream_send(struct stream *stream, const void *data, size_t size);

void stream_close(struct stream *stream);

/* Tells the peer that nothing more will be sent. If false, try again once it is writable. */
bool stream_finish(struct stream *stream);
/* Breaks it off so that the peer cannot take that for a clean end. It must still be closed. */
void stream_reset(struct stream *stream);
