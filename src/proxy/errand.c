#include "proxy/errand.h"

#include "proxy/exchange.h"

#include <stdlib.h>

static void on_done(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, chore.done);
    if (errand->exchange)
        errand->exchange->errand = NULL;
    errand->finish(errand);
    proxy_release(errand->proxy);
    free(errand);
}

bool errand_start(struct errand *errand, struct exchange *exchange, struct chore_queue *queue,
                  void (*work)(struct chore *), void (*finish)(struct errand *))
{
    struct proxy *proxy = exchange->session->proxy;
    *errand = (struct errand){
        .chore = {.work = work, .done.run = on_done, .loop = proxy->loop},
        .proxy = proxy,
        .exchange = exchange,
        .finish = finish,
    };
    if (!chore_submit(queue, &errand->chore))
        return false;
    exchange->errand = errand;
    proxy_hold(proxy);
    return true;
}

void errand_abandon(struct errand *errand)
{
    errand->exchange = NULL;
    errand->chore.is_cancelled = true;
}
