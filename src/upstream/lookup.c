#include "upstream/lookup.h"

#include "base/descriptors.h"
#include "base/thread.h"
#include "upstream/name_servers.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum {
    MOST_THREADS = 64
};

/* Starting a thread costs more than a look-up, so one waits this long for the next name. */
static const nanos THREAD_LINGERS = 50 * MILLISECOND;

/* A thread for the system's resolver. */
struct name_search {
    char name[NAME_SIZE]; /* empty while it has none to look up */
    bool has_thread;
    pthread_cond_t named;
    struct lookup *waiting;
};

struct lookup {
    struct loop *loop;
    lookup_done *done;
    void *owner;
    char name[NAME_SIZE];
    ev_timer deadline;
    struct task finish;
    struct name_search *search; /* while it waits for one */
    struct lookup *prev, *next;
    struct name_query question; /* in place of a search; holds the result of either */
    enum outcome failure;       /* if no address is found */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* the searches and their lists */
static struct name_search searches[MOST_THREADS] = {[0 ... MOST_THREADS - 1].named =
                                                        PTHREAD_COND_INITIALIZER};

void lookup_cancel(struct lookup *lookup)
{
    pthread_mutex_lock(&lock);
    if (lookup->search)
        DL_DELETE(lookup->search->waiting, lookup);
    pthread_mutex_unlock(&lock);
    question_withdraw(&lookup->question);
    loop_recall(lookup->loop, &lookup->finish);
    ev_timer_stop(lookup->loop->ev, &lookup->deadline);
    free(lookup);
}

static void end(struct lookup *lookup, const struct addresses *found, const struct fault *fault)
{
    lookup_done *done = lookup->done;
    void *owner = lookup->owner;
    lookup_cancel(lookup);
    done(owner, found, fault);
}

static void finish(struct task *task)
{
    struct lookup *lookup = CONTAINER_OF(task, struct lookup, finish);
    const struct addresses found = lookup->question.found;
    if (found.count > 0) {
        end(lookup, &found, NULL);
        return;
    }
    struct fault fault;
    fault_set(&fault, lookup->failure, "cannot look up %s: %s", lookup->name,
              lookup->question.error);
    end(lookup, NULL, &fault);
}

static void on_deadline(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct lookup *lookup = CONTAINER_OF(timer, struct lookup, deadline);
    struct fault fault;
    fault_set(&fault, OUTCOME_CONNECT_TIMEOUT, "the look-up of %s timed out (see timeouts.connect)",
              lookup->name);
    end(lookup, NULL, &fault);
}

static enum outcome outcome_of(int error)
{
    if (error == EAI_SYSTEM && (errno == EMFILE || errno == ENFILE))
        return OUTCOME_NO_DESCRIPTORS;
    return error == EAI_MEMORY ? OUTCOME_NO_MEMORY : OUTCOME_DNS_FAILED;
}

/* Returns with the lock held. */
static void resolve(struct name_search *search)
{
    struct addrinfo *results = NULL;
    descriptors_count(1);
    int error =
        getaddrinfo(search->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &results);
    enum outcome failure = outcome_of(error);
    descriptors_count(-1);
    struct addresses found = {0};
    for (const struct addrinfo *result = results; result; result = result->ai_next)
        addresses_add(&found, result->ai_addr);
    if (results)
        freeaddrinfo(results);

    pthread_mutex_lock(&lock);
    for (struct lookup *lookup = search->waiting; lookup; lookup = lookup->next) {
        lookup->search = NULL;
        lookup->question.found = found;
        lookup->question.error = gai_strerror(error ?: EAI_NODATA);
        lookup->failure = failure;
        loop_post(lookup->loop, &lookup->finish);
    }
    search->waiting = NULL;
    search->name[0] = '\0';
}

static void *run_search(void *context)
{
    struct name_search *search = context;
    for (bool has_name = true; has_name; pthread_mutex_unlock(&lock)) {
        resolve(search);
        nanos until = clock_now() + THREAD_LINGERS;
        pthread_cond_clockwait(&search->named, &lock, CLOCK_MONOTONIC,
                               &(struct timespec){until / SECOND, until % SECOND});
        has_name = search->has_thread = search->name[0];
    }
    return NULL;
}

/* With the lock held. NULL if no thread is to be had. */
static struct name_search *search_for(const char name[NAME_SIZE])
{
    struct name_search *unused = NULL;
    for (struct name_search *search = searches; search < searches + MOST_THREADS; search++) {
        if (!search->name[0])
            unused = unused && unused->has_thread >= search->has_thread ? unused : search;
        else if (strcmp(search->name, name) == 0)
            return search;
    }
    if (!unused)
        return NULL;
    memcpy(unused->name, name, NAME_SIZE);
    pthread_cond_signal(&unused->named);
    if (unused->has_thread || (unused->has_thread = thread_start(NULL, run_search, unused)))
        return unused;
    unused->name[0] = '\0';
    return NULL;
}

static bool join_search(struct lookup *lookup)
{
    pthread_mutex_lock(&lock);
    struct name_search *search = lookup->search = search_for(lookup->name);
    if (search)
        DL_APPEND(search->waiting, lookup);
    pthread_mutex_unlock(&lock);
    return search != NULL;
}

struct lookup *lookup_start(struct loop *loop, const char *name, nanos patience, lookup_done *done,
                            void *owner)
{
    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return NULL;
    *lookup = (struct lookup){.loop = loop,
                              .done = done,
                              .owner = owner,
                              .finish.run = finish,
                              .failure = OUTCOME_DNS_FAILED};
    snprintf(lookup->name, sizeof lookup->name, "%s", name);
    ev_init(&lookup->deadline, on_deadline);
    loop_set_timer(loop, &lookup->deadline, patience);
    if (join_search(lookup) || question_ask(&lookup->question, loop, name, &lookup->finish))
        return lookup;
    lookup_cancel(lookup);
    return NULL;
}
