#include "report/multiplexed.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

/* It lasts as long as it has tunnels, so their limit is this table's too. */
struct multiplexed_host {
    UT_hash_handle hh;
    int tunnels;
    char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct multiplexed_host *hosts;
static struct multiplexed_history history;

static struct multiplexed_host *find_host(const char *name)
{
    struct multiplexed_host *host = NULL;
    HASH_FIND_STR(hosts, name, host);
    return host;
}

static void add_to_history(const char *name)
{
    for (size_t i = 0; i < history.count; i++) {
        if (strcmp(history.names[i], name) == 0)
            return;
    }
    if (history.count < COUNT_OF(history.names))
        snprintf(history.names[history.count++], sizeof *history.names, "%s", name);
    else
        history.has_more = true;
}

/* Without memory the host goes unmarked, which harms no call. */
static void add_host(const char *name, int tunnels)
{
    add_to_history(name);
    size_t length = strlen(name);
    struct multiplexed_host *host = calloc(1, sizeof *host + length + 1);
    if (!host)
        return;
    host->tunnels = tunnels;
    memcpy(host->name, name, length + 1);
    HASH_ADD_KEYPTR(hh, hosts, host->name, (unsigned)length, host);
    if (!host->hh.tbl)
        free(host);
}

void multiplexed_count(const char *host, int change)
{
    pthread_mutex_lock(&lock);
    struct multiplexed_host *known = find_host(host);
    if (known)
        known->tunnels += change;
    else if (change > 0)
        add_host(host, change);
    if (known && known->tunnels <= 0) {
        HASH_DEL(hosts, known);
        free(known);
    }
    pthread_mutex_unlock(&lock);
}

bool multiplexed_now(const char *host)
{
    pthread_mutex_lock(&lock);
    bool found = find_host(host) != NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

struct multiplexed_history multiplexed_history(void)
{
    pthread_mutex_lock(&lock);
    struct multiplexed_history copy = history;
    pthread_mutex_unlock(&lock);
    return copy;
}
