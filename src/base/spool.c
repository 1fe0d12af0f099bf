#include "base/spool.h"

#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

/* The first line after a rest is written at once; later ones gather for this long. */
#define BATCH_TIME (25 * MILLISECOND)

enum {
    STALL_CHECK_MILLISECONDS = 1000
};

/* With the lock held. False once the deadline has passed. */
static bool await_change(struct spool *spool, nanos deadline)
{
    struct timespec time = {.tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND};
    return pthread_cond_clockwait(&spool->changed, &spool->lock, CLOCK_MONOTONIC, &time) == 0;
}

static bool is_half_full(const struct spool *spool)
{
    return buffer_size(&spool->waiting) >= spool->limit / 2;
}

/* False if the descriptor has been replaced while its reader was stalled. */
static bool await_room(struct spool *spool, int fd)
{
    struct pollfd writable = {.fd = fd, .events = POLLOUT};
    if (poll(&writable, 1, STALL_CHECK_MILLISECONDS) > 0)
        return true;
    pthread_mutex_lock(&spool->lock);
    bool is_current = fd == spool->fd;
    pthread_mutex_unlock(&spool->lock);
    return is_current;
}

/* Leaves in the batch what could not be written. */
static void write_batch(struct spool *spool, int fd, struct buffer *batch)
{
    if (spool->line_is_torn && write(fd, "\n", 1) != 1)
        return;
    bool inside_line = false;
    while (buffer_size(batch) > 0) {
        ssize_t written = write(fd, buffer_data(batch), buffer_size(batch));
        if (written > 0) {
            inside_line = buffer_data(batch)[written - 1] != '\n';
            buffer_drop(batch, (size_t)written);
        } else if (written == 0 || errno != EAGAIN || !await_room(spool, fd)) {
            break;
        }
    }
    spool->line_is_torn = inside_line;
}

static void drop_batch(struct spool *spool, struct buffer *batch)
{
    uint64_t lines = 0;
    for (size_t i = 0; i < buffer_size(batch); i++)
        lines += buffer_data(batch)[i] == '\n';
    spool->dropped += lines;
    buffer_drop(batch, buffer_size(batch));
}

/* With the lock held, which it lets go while it writes. Trades `spare` for the waiting buffer. */
static void write_waiting(struct spool *spool, struct buffer *spare)
{
    struct buffer batch = spool->waiting;
    spool->waiting = *spare;
    int fd = spool->fd_in_use = spool->fd;
    pthread_mutex_unlock(&spool->lock);

    write_batch(spool, fd, &batch);
    drop_batch(spool, &batch);
    *spare = batch;

    pthread_mutex_lock(&spool->lock);
    spool->fd_in_use = -1;
    if (fd != spool->fd && fd >= 0) {
        spool->line_is_torn = false;
        pthread_mutex_unlock(&spool->lock);
        close(fd);
        pthread_mutex_lock(&spool->lock);
    }
}

static void *write_while_busy(void *argument)
{
    struct spool *spool = argument;
    struct buffer spare = {0};
    pthread_mutex_lock(&spool->lock);
    while (buffer_size(&spool->waiting) > 0) {
        write_waiting(spool, &spare);
        nanos deadline = clock_now() + BATCH_TIME;
        while (!spool->flushers && !is_half_full(spool) && await_change(spool, deadline))
            continue;
    }
    buffer_free(&spare);
    buffer_free(&spool->waiting);
    spool->has_thread = false;
    pthread_cond_broadcast(&spool->changed);
    pthread_mutex_unlock(&spool->lock);
    return NULL;
}

/* With the lock held. If no thread can be started, the lines wait for the next attempt. */
static void ensure_thread(struct spool *spool)
{
    if (!spool->has_thread && buffer_size(&spool->waiting) > 0)
        spool->has_thread = thread_start(NULL, write_while_busy, spool);
}

bool spool_write(struct spool *spool, const char *line, size_t length)
{
    pthread_mutex_lock(&spool->lock);
    bool accepted = buffer_size(&spool->waiting) + length <= spool->limit &&
                    buffer_append(&spool->waiting, line, length);
    ensure_thread(spool);
    if (is_half_full(spool))
        pthread_cond_broadcast(&spool->changed);
    pthread_mutex_unlock(&spool->lock);
    if (!accepted)
        spool->dropped++;
    return accepted;
}

void spool_redirect(struct spool *spool, int fd)
{
    pthread_mutex_lock(&spool->lock);
    int unused = spool->fd == spool->fd_in_use ? -1 : spool->fd;
    spool->fd = fd;
    pthread_mutex_unlock(&spool->lock);
    if (unused >= 0)
        close(unused);
}

void spool_flush(struct spool *spool, nanos patience)
{
    nanos deadline = clock_now() + patience;
    pthread_mutex_lock(&spool->lock);
    ensure_thread(spool);
    spool->flushers++;
    pthread_cond_broadcast(&spool->changed);
    while (spool->has_thread && await_change(spool, deadline))
        continue;
    spool->flushers--;
    pthread_mutex_unlock(&spool->lock);
}
