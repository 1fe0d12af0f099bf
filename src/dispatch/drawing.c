#include "dispatch/drawing.h"

struct credential *drawing_credential(struct dispatcher *dispatcher, struct call *call, bool add)
{
    struct gate *gate = call->host->gate;
    add |= gate->per_credential != NULL;
    if (!call->credential && (add || gate->credentials))
        call->credential = credential_table_get(&dispatcher->hosts.credentials, gate,
                                                call->ask.credential, add, dispatcher->now);
    return call->credential;
}

void drawing_let_go(struct dispatcher *dispatcher, struct call *call)
{
    if (!call->credential)
        return;
    call_set_bucket(call, NULL);
    credential_table_put(&dispatcher->hosts.credentials, call->credential);
    call->credential = NULL;
}

static void tell_all(struct dispatcher *dispatcher, enum call_event event, struct call *call,
                     const struct answer *answer)
{
    struct gate *gate = call->host->gate;
    nanos now = dispatcher->now;
    if (allowances_tell(&gate->allowances, event, call, answer, now))
        hosts_note_change(&dispatcher->hosts, gate, NULL, now);
    if (!call->credential)
        return;
    bool changed = allowances_tell(&call->credential->own.allowances, event, call, answer, now);
    changed |= call->bucket && allowances_tell(&call->bucket->allowances, event, call, answer, now);
    if (changed)
        hosts_note_change(&dispatcher->hosts, gate, call->credential, now);
}

void drawing_start(struct dispatcher *dispatcher, struct call *call)
{
    if (drawing_credential(dispatcher, call, false))
        call_set_bucket(call, credential_choose(call->credential, call, dispatcher->now));
    call->has_drawn = true;
    call->is_timed = false;
    if (call->credential || call->host->gate->allowances.first)
        tell_all(dispatcher, CALL_STARTS, call, NULL);
}

void drawing_send(struct dispatcher *dispatcher, struct call *call)
{
    if (call->has_drawn)
        tell_all(dispatcher, CALL_LEAVES, call, NULL);
}

void drawing_end(struct dispatcher *dispatcher, struct call *call, const struct answer *answer)
{
    if (!call->has_drawn)
        return;
    call->has_drawn = false;
    if (call->credential || call->host->gate->allowances.first)
        tell_all(dispatcher, CALL_ENDS, call, answer);
    call_set_bucket(call, NULL);
}

/* The route's calls that are under way draw on the bucket too, although they did not know; and so
 * may any that started before the credential had a bucket. */
static void enlist(struct dispatcher *dispatcher, const struct call *first, struct scope *bucket,
                   struct allowance *announced)
{
    for (struct call *call = first->host->running_calls; call; call = call->host_next) {
        bool is_akin = call->ask.route == first->ask.route ||
                       (call->ask.route && !call->bucket && first->credential->route_count == 1);
        if (!call->has_drawn || !is_akin || call->bucket == bucket || call->refused_in ||
            call->ask.credential != first->ask.credential)
            continue;
        if (call->bucket)
            allowances_tell(&call->bucket->allowances, CALL_ENDS, call, &(struct answer){0},
                            dispatcher->now);
        drawing_credential(dispatcher, call, false);
        call_set_bucket(call, bucket);
        announced_kind.start(announced, call, dispatcher->now);
    }
}

/* Returns the bucket that the answer speaks of, or NULL. */
static struct scope *learn(struct dispatcher *dispatcher, struct call *call,
                           const struct answer *answer, struct reaction *reaction)
{
    struct gate *gate = call->host->gate;
    if (!gate->follows_announced ||
        !drawing_credential(dispatcher, call, answer->count || *answer->bucket))
        return NULL;
    bool is_news = false;
    struct scope *bucket =
        credential_learn(call->credential, call, answer, &is_news, dispatcher->now);
    /* It is made before any call draws on the bucket, so it hears of every start. */
    struct allowance *announced =
        bucket ? allowances_get(&bucket->allowances, &announced_kind) : NULL;
    if (!announced)
        return NULL;
    announced_kind.set_max_pause(announced, gate->max_pause, dispatcher->now);
    if (is_news)
        enlist(dispatcher, call, bucket, announced);
    reaction->paused_for = announced_hear(announced, call, answer, dispatcher->now);
    reaction->scope = *answer->bucket        ? PAUSE_BUCKET
                      : call->ask.credential ? PAUSE_CREDENTIAL
                                             : PAUSE_HOST;
    hosts_note_change(&dispatcher->hosts, gate, call->credential, dispatcher->now);
    return bucket;
}

/* A call can cost more tokens than are left without there being none. */
static bool shows_spent(const struct answer *answer, double share_of_tokens)
{
    for (const struct announcement *each = answer->announced;
         each < answer->announced + answer->count; each++)
        if (each->left < 1 ||
            (each->unit != UNIT_REQUESTS && each->left < each->size * share_of_tokens))
            return true;
    return false;
}

static bool is_second(const struct last_pause *last, uint64_t of, const struct answer *answer,
                      nanos now)
{
    return now < last->until && last->of != of && !shows_spent(answer, 0.5);
}

static enum pause_scope scope_of(struct dispatcher *dispatcher, struct call *call,
                                 const struct scope *bucket, const struct answer *answer)
{
    /* Even calls without a credential have a quota of their own, and even a 503 can mean that. */
    bool is_spent = bucket && shows_spent(answer, 0);
    if (bucket && *answer->bucket && !answer->is_global) {
        if (!is_second(&call->credential->last_pause, bucket->id, answer, dispatcher->now))
            return PAUSE_BUCKET;
    } else if (answer->status != 429 && answer->status != 403 && !is_spent) {
        return PAUSE_HOST;
    }
    bool is_own = is_spent || (call->ask.credential &&
                               !is_second(&call->host->gate->last_pause, call->ask.credential,
                                          answer, dispatcher->now));
    return is_own && drawing_credential(dispatcher, call, true) ? PAUSE_CREDENTIAL : PAUSE_HOST;
}

static struct reaction back_off(struct dispatcher *dispatcher, struct call *call,
                                struct scope *bucket, const struct answer *answer)
{
    struct gate *gate = call->host->gate;
    nanos now = dispatcher->now;
    struct reaction reaction = {.may_retry = answer->wait <= gate->max_pause};
    if (!gate->max_pause || (!answer->wait && (answer->status != 429 || gate->adapts)))
        return reaction;

    reaction.scope = scope_of(dispatcher, call, bucket, answer);
    struct allowances *list = reaction.scope == PAUSE_HOST     ? &gate->allowances
                              : reaction.scope == PAUSE_BUCKET ? &bucket->allowances
                                                               : &call->credential->own.allowances;
    struct allowance *pause = allowances_get(list, &pause_kind);
    if (!pause)
        return reaction;
    nanos length = answer->wait ? MIN(answer->wait, gate->max_pause)
                                : pause_guess(pause, call, gate->max_pause);
    call->resume_at = now + length;
    if (!length)
        return reaction;
    reaction.paused_for = pause_until(pause, now + length, now) ? length : 0;
    if (reaction.scope == PAUSE_BUCKET)
        call->credential->last_pause = (struct last_pause){bucket->id, now + length};
    else if (reaction.scope == PAUSE_CREDENTIAL)
        gate->last_pause = (struct last_pause){call->ask.credential, now + length};
    hosts_note_change(&dispatcher->hosts, gate,
                      reaction.scope == PAUSE_HOST ? NULL : call->credential, now);
    return reaction;
}

struct reaction drawing_hear(struct dispatcher *dispatcher, struct call *call,
                             const struct answer *answer)
{
    struct reaction reaction = {0};
    drawing_end(dispatcher, call, answer);
    struct scope *bucket = learn(dispatcher, call, answer, &reaction);
    if (!answer->is_refusal)
        return reaction;
    call->refused_in = bucket ? bucket->id : 0;
    return back_off(dispatcher, call, bucket, answer);
}
