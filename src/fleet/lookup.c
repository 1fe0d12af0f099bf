#include "fleet/lookup.h"

#include "base/thread.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

/* Whichever of the thread and the owner lets go last frees it. */
struct lookup {
    struct loop *loop;
    ev_async *done;
    bool is_half_released;
    struct addresses found;
    char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void release(struct lookup *lookup)
{
    if (lookup->is_half_released)
        free(lookup);
    else
        lookup->is_half_released = true;
}

static struct addresses resolve(const char *name)
{
    struct addrinfo *results;
    int error = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &results);
    if (error)
        return (struct addresses){.error = gai_strerror(error)};
    struct addresses found = {.error = "it has no IP address"};
    for (struct addrinfo *at = results; at && found.count < MOST_ADDRESSES; at = at->ai_next) {
        struct endpoint endpoint;
        if (endpoint_from_socket(at->ai_addr, &endpoint))
            found.list[found.count++] = endpoint.address;
    }
    freeaddrinfo(results);
    return found;
}

static void *look_up(void *argument)
{
    struct lookup *lookup = argument;
    struct addresses found = resolve(lookup->name);
    pthread_mutex_lock(&lock);
    lookup->found = found;
    if (!lookup->is_half_released)
        ev_async_send(lookup->loop->ev, lookup->done);
    release(lookup);
    pthread_mutex_unlock(&lock);
    return NULL;
}

struct lookup *lookup_start(const char *name, struct loop *loop, ev_async *done)
{
    size_t size = strlen(name) + 1;
    struct lookup *lookup = malloc(sizeof *lookup + size);
    if (!lookup)
        return NULL;
    *lookup = (struct lookup){.loop = loop, .done = done};
    memcpy(lookup->name, name, size);
    if (thread_start(NULL, look_up, lookup))
        return lookup;
    free(lookup);
    return NULL;
}

struct addresses lookup_end(struct lookup *lookup)
{
    pthread_mutex_lock(&lock);
    struct addresses found = lookup->found;
    release(lookup);
    pthread_mutex_unlock(&lock);
    return found;
}
