#include "base/stream.h"

#include <sys/socket.h>
#include <unistd.h>

ssize_t stream_receive(struct stream *stream, void *data, size_t size)
{
    if (stream_can_splice(stream))
        return recv(stream->fd, data, size, 0);
    return stream->layer->receive(stream, data, size);
}

ssize_t stream_send(struct stream *stream, const void *data, size_t size)
{
    if (stream_can_splice(stream))
        return send(stream->fd, data, size, MSG_NOSIGNAL);
    return stream->layer->send(stream, data, size);
}

void stream_close(struct stream *stream)
{
    if (stream->layer)
        stream->layer->close(stream);
    else if (stream->fd >= 0)
        close(stream->fd);
    *stream = (struct stream){.fd = -1};
}

bool stream_finish(struct stream *stream)
{
    if (stream->layer && stream->layer->finish)
        return stream->layer->finish(stream);
    shutdown(stream->fd, SHUT_WR);
    return true;
}

void stream_reset(struct stream *stream)
{
    /* Unlike a zero linger time, this works on a descriptor that a library will close later. */
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    if (stream->layer && stream->layer->reset)
        stream->layer->reset(stream);
    else
        (void)!connect(stream->fd, &nowhere, sizeof nowhere);
}
