#include "base/chore.h"

#include "base/thread.h"

#include <utlist.h>

enum {
    MOST_WAITING_CHORES = 16384
};

static struct chore *take_next(struct chore_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct chore *chore = queue->waiting;
    if (chore) {
        DL_DELETE(queue->waiting, chore);
        queue->count--;
    }
    queue->has_thread = chore != NULL;
    pthread_mutex_unlock(&queue->lock);
    return chore;
}

static void *do_chores(void *queue)
{
    for (struct chore *chore; (chore = take_next(queue));) {
        if (!chore->is_cancelled)
            chore->work(chore);
        loop_post(chore->loop, &chore->done);
    }
    return NULL;
}

bool chore_submit(struct chore_queue *queue, struct chore *chore)
{
    pthread_mutex_lock(&queue->lock);
    if (!queue->has_thread)
        queue->has_thread = thread_start(NULL, do_chores, queue);
    bool accepted = queue->has_thread && queue->count < MOST_WAITING_CHORES;
    if (accepted) {
        DL_APPEND(queue->waiting, chore);
        queue->count++;
    }
    pthread_mutex_unlock(&queue->lock);
    return accepted;
}
