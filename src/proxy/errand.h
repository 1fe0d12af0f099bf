/* A chore done for a request, which may be gone by the time that the chore is. */
#pragma once

#include "base/chore.h"
#include "proxy/proxy.h"

/* The first member of a block from malloc, which is freed after `finish`. */
struct errand {
    struct chore chore;
    struct proxy *proxy;
    struct exchange *exchange; /* NULL once abandoned */
    void (*finish)(struct errand *errand);
};

/* `work` runs on the queue's thread, then `finish` on the worker's. False if the queue is full. */
bool errand_start(struct errand *errand, struct exchange *exchange, struct chore_queue *queue,
                  void (*work)(struct chore *), void (*finish)(struct errand *));

/* For an exchange that ends first. `finish` still runs, but `work` may not. */
void errand_abandon(struct errand *errand);
