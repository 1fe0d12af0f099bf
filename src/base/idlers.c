#include "base/idlers.h"

#include "base/descriptors.h"
#include "base/log.h"

#include <utlist.h>

enum {
    /* An inspected connection takes three descriptors, and an idler may hold only one. */
    CLOSED_PER_NEWCOMER = 4,
    CLOSED_FOR_A_CROWD = 32,
};

void idler_set(struct idlers *idlers, struct idler *idler, bool is_idle)
{
    if (is_idle == (idler->prev != NULL))
        return;
    if (is_idle) {
        idler->since = clock_now();
        DL_APPEND(idlers->oldest, idler);
    } else {
        DL_DELETE(idlers->oldest, idler);
        idler->prev = NULL;
    }
    atomic_store_explicit(&idlers->oldest_since, idlers->oldest ? idlers->oldest->since : 0,
                          memory_order_relaxed);
}

void idlers_make_way(struct idlers *idlers)
{
    static struct log_throttle throttle;
    unsigned most =
        descriptors_crowding() > DESCRIPTORS_CROWDED ? CLOSED_FOR_A_CROWD : CLOSED_PER_NEWCOMER;
    for (unsigned i = 0; i < most && descriptors_crowding() > DESCRIPTORS_PLENTY; i++) {
        struct idler *idler = idlers->oldest;
        if (!idler || clock_now() - idler->since < SHORTEST_IDLENESS)
            return;
        log_throttled(&throttle, LOG_WARNING,
                      "closing idle connections for lack of file descriptors; raise the limit "
                      "(ulimit -n, or LimitNOFILE)");
        idler_set(idlers, idler, false);
        idler->close(idler);
    }
}
