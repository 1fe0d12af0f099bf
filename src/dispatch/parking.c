#include "dispatch/parking.h"

#include "dispatch/drawing.h"

static void set_verdict(struct dispatcher *dispatcher, struct scope *scope, struct verdict verdict)
{
    if (scope->verdict.until != NEVER)
        heap_remove(&dispatcher->parked, &scope->timer);
    scope->verdict = verdict;
    if (verdict.until != NEVER)
        heap_add(&dispatcher->parked, &scope->timer, verdict.until);
}

static void unpark(struct dispatcher *dispatcher, struct call *call)
{
    struct scope *scope = call->parked_at;
    heap_remove(&scope->parked[call->rank], &call->node);
    if (!scope->parked[call->rank].least)
        scope->occupied &= ~(1U << call->rank);
    if (!scope->occupied)
        set_verdict(dispatcher, scope, NO_HOLD);
    call->parked_at = NULL;
    call->place = PLACE_NONE;
    call->host->gate->parked--;
}

static void send_first(struct dispatcher *dispatcher, struct scope *scope, unsigned rank)
{
    if (!scope || !scope->parked[rank].least)
        return;
    struct call *call = CONTAINER_OF(scope->parked[rank].least, struct call, node);
    unpark(dispatcher, call);
    gate_join(call->host->gate, call);
}

/* Calls keep their order within a scope, or cheap ones would starve one that costs many tokens. */
static bool is_held_by(const struct scope *scope, const struct call *call, struct verdict *verdict,
                       nanos now)
{
    *verdict = allowances_check(&scope->allowances, call, now);
    return verdict->hold || heap_least_key(&scope->parked[call->rank]) < call->serial;
}

static struct scope *find_holder(struct dispatcher *dispatcher, struct call *call,
                                 struct verdict *verdict)
{
    struct credential *credential = drawing_credential(dispatcher, call, false);
    if (!credential)
        return NULL;
    if (is_held_by(&credential->own, call, verdict, dispatcher->now))
        return &credential->own;
    struct scope *bucket = credential_choose(credential, call, dispatcher->now);
    return bucket && is_held_by(bucket, call, verdict, dispatcher->now) ? bucket : NULL;
}

bool parking_would_hold(struct dispatcher *dispatcher, struct call *call)
{
    struct verdict verdict;
    return find_holder(dispatcher, call, &verdict) != NULL;
}

static void park(struct dispatcher *dispatcher, struct call *call, struct scope *scope,
                 struct verdict verdict)
{
    gate_leave(call->host->gate, call);
    call->host->gate->parked++;
    call->place = PLACE_PARKED;
    call->parked_at = scope;
    heap_add(&scope->parked[call->rank], &call->node, call->serial);
    scope->occupied |= 1U << call->rank;
    bool is_first = scope->parked[call->rank].least == &call->node;
    if (is_first && verdict.hold && verdict.until <= scope->verdict.until)
        set_verdict(dispatcher, scope, verdict);

    /* What holds a credential holds all of its buckets, so their calls stay where they are. */
    if (scope == &call->credential->own)
        return;
    send_first(dispatcher, &call->credential->own, call->rank);
    if (call->bucket != scope)
        send_first(dispatcher, call->bucket, call->rank);
    call_set_bucket(call, scope);
}

void parking_sort(struct dispatcher *dispatcher, struct gate *gate)
{
    if (!gate->credentials)
        return;
    for (unsigned ranks = gate->ranking.occupied; ranks; ranks &= ranks - 1) {
        unsigned rank = (unsigned)__builtin_ctz(ranks);
        while (gate->ranking.occupied & 1U << rank) {
            struct call *call = gate_first(gate, rank);
            struct verdict verdict;
            struct scope *holder = find_holder(dispatcher, call, &verdict);
            if (!holder)
                break;
            park(dispatcher, call, holder, verdict);
        }
    }
}

void parking_leave(struct dispatcher *dispatcher, struct call *call)
{
    if (call->place == PLACE_PARKED)
        unpark(dispatcher, call);
    else
        gate_leave(call->host->gate, call);
    if (!call->credential)
        return;
    send_first(dispatcher, &call->credential->own, call->rank);
    send_first(dispatcher, call->bucket, call->rank);
    call_set_bucket(call, NULL);
}

static void review(struct dispatcher *dispatcher, struct scope *scope)
{
    set_verdict(dispatcher, scope, (struct verdict){scope->verdict.hold, NEVER});
    for (unsigned ranks = scope->occupied; ranks; ranks &= ranks - 1)
        send_first(dispatcher, scope, (unsigned)__builtin_ctz(ranks));
}

void parking_review(struct dispatcher *dispatcher, struct credential *credential)
{
    if (!credential)
        return;
    review(dispatcher, &credential->own);
    for (struct scope *bucket = credential->buckets; bucket; bucket = bucket->next)
        review(dispatcher, bucket);
}

struct gate *parking_review_due(struct dispatcher *dispatcher)
{
    struct scope *scope = CONTAINER_OF(dispatcher->parked.least, struct scope, timer);
    review(dispatcher, scope);
    return scope->credential->key.gate;
}
