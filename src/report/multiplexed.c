#include "report/multiplexed.h"

#include "base/log.h"
#include "base/memo.h"
#include "report/record.h"

#include <stdio.h>

enum {
    MOST_HOSTS = 16384
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct memo tunnels_by_host = MEMO_INITIALIZER(int, MOST_HOSTS);
static struct multiplexed_history history;
static atomic_bool has_any; /* until then, a view of thousands of hosts takes no lock for each */

static void announce(const char *host)
{
    static struct log_throttle throttle;
    log_throttled(&throttle, LOG_WARNING, "%s: " MULTIPLEXED_ADVICE, host);
    if (history.count < COUNT_OF(history.names))
        snprintf(history.names[history.count++], sizeof *history.names, "%s", host);
    else
        history.has_more = true;
}

static int count_tunnels(const char *host)
{
    int tunnels = 0;
    memo_read(&tunnels_by_host, host, &tunnels);
    return tunnels;
}

void report_multiplexed(const char *host, int change)
{
    pthread_mutex_lock(&lock);
    has_any = true;
    int tunnels = count_tunnels(host) + change;
    if (tunnels >= 0 && memo_write(&tunnels_by_host, host, &tunnels))
        announce(host);
    pthread_mutex_unlock(&lock);
}

bool multiplexed_now(const char *host)
{
    return has_any && count_tunnels(host) > 0;
}

struct multiplexed_history multiplexed_history(void)
{
    pthread_mutex_lock(&lock);
    struct multiplexed_history copy = history;
    pthread_mutex_unlock(&lock);
    return copy;
}
