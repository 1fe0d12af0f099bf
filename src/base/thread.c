#include "base/thread.h"

#include <signal.h>

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t started;
    bool ok = pthread_create(&started, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (ok && thread)
        *thread = started;
    else if (ok)
        pthread_detach(started);
    return ok;
}
