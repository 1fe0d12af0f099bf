/* Usage: dispatcher QUEUED HOSTS. Prints the nanoseconds that one call costs the dispatcher, from
 * submission through promotion and answer to finish, while that many wait for that many hosts. */
#include "dispatch/steering.h"

#include <stdio.h>

enum {
    TIMED_CALLS = 1000000,
    MAX_REQUESTS = 64,
    HOST_NAME_SIZE = 32,
};

struct trial {
    struct dispatcher dispatcher;
    char (*names)[HOST_NAME_SIZE];
    size_t host_count;
    unsigned seed;
    struct call *running[MAX_REQUESTS]; /* a ring, oldest first */
    size_t started, finished;
};

static struct host_policy default_policy(const void *source UNUSED, const char *host UNUSED)
{
    return (struct host_policy){.max_requests = 5};
}

static void note_running(struct trial *trial, struct call *call)
{
    trial->running[trial->started++ % MAX_REQUESTS] = call;
}

static bool submit(struct trial *trial, struct call *call)
{
    const char *host = trial->names[(size_t)rand_r(&trial->seed) % trial->host_count];
    *call = (struct call){.ask = {.host = host, .if_full = IF_FULL_WAIT}};
    enum submission submission = dispatcher_submit(&trial->dispatcher, call);
    if (submission == SUBMISSION_STARTED)
        note_running(trial, call);
    return submission == SUBMISSION_STARTED || submission == SUBMISSION_QUEUED;
}

static struct call *finish_oldest(struct trial *trial)
{
    static const struct answer accepted = {.status = 200};
    struct call *call = trial->running[trial->finished++ % MAX_REQUESTS];
    dispatcher_answered(&trial->dispatcher, call, &accepted);
    dispatcher_finish(&trial->dispatcher, call, OUTCOME_OK);
    for (struct call *next; (next = dispatcher_take_admitted(&trial->dispatcher));)
        note_running(trial, next);
    return call;
}

static bool measure(struct trial *trial, struct call *calls, unsigned queued)
{
    for (size_t i = 0; i < trial->host_count; i++)
        snprintf(trial->names[i], HOST_NAME_SIZE, "host%u.example", (unsigned)i);
    const struct dispatcher_settings settings = {.max_requests = MAX_REQUESTS,
                                                 .max_queued = queued + MAX_REQUESTS,
                                                 .policies.find = default_policy};
    bool ok = dispatcher_configure(&trial->dispatcher, &settings);
    while (ok && trial->dispatcher.totals.queued < queued)
        ok = submit(trial, calls++);

    nanos began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; ok && i < TIMED_CALLS; i++)
        ok = submit(trial, finish_oldest(trial));
    nanos spent = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;

    while (trial->finished < trial->started)
        finish_oldest(trial);
    dispatcher_destroy(&trial->dispatcher);
    return ok && printf("%.1f\n", (double)spent / (double)TIMED_CALLS) > 0;
}

int main(int argc, char **argv)
{
    unsigned queued = argc == 3 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;
    struct trial trial = {.host_count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0};
    if (!queued || !trial.host_count) {
        fputs("usage: dispatcher QUEUED HOSTS\n", stderr);
        return 2;
    }
    struct call *calls = calloc((size_t)queued + MAX_REQUESTS, sizeof *calls);
    trial.names = calloc(trial.host_count, sizeof *trial.names);
    bool ok = calls && trial.names && measure(&trial, calls, queued);
    free(calls);
    free(trial.names);
    if (!ok)
        fputs("dispatcher: out of memory\n", stderr);
    return !ok;
}
