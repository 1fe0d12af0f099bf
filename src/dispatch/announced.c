/* The quotas that an origin announces for one bucket, less the calls that it has not yet counted.
 */
#include "dispatch/allowances.h"

#include "dispatch/meter.h"

#include <limits.h>
#include <stdlib.h>

/* What a route costs and draws on is worth knowing for a while after the quota is full again. */
#define MEMORY (600 * SECOND)

enum {
    /* A call costs something however short its body. */
    BYTES_OF_ANY_CALL = 64,
    SIZES_AVERAGED = 8,
};

/* One daemon's unanswered calls. */
struct load {
    uint32_t member;
    unsigned calls;
    uint64_t bytes;
    nanos expires_at;
};

struct announced {
    struct allowance base;
    nanos max_pause;
    nanos tried_at;
    nanos lag; /* by which the end of a window may be dated too early */
    double usual_size;
    struct load own;
    struct load *others; /* in the fleet */
    struct meter *meters;
    unsigned other_count, meter_count;
};

static uint64_t size_of(const struct call *call)
{
    return MIN(call->ask.size, UINT32_MAX) + BYTES_OF_ANY_CALL;
}

/* Whatever part of a cost is fixed and whatever grows with the body, this is not too little. */
static struct pending weigh(const struct announced *announced, unsigned calls, uint64_t bytes)
{
    return (struct pending){calls, MAX(calls, (double)bytes / MAX(1, announced->usual_size))};
}

static struct pending all_pending(const struct announced *announced, nanos now)
{
    struct load sum = announced->own;
    for (unsigned i = 0; i < announced->other_count; i++) {
        const struct load *other = &announced->others[i];
        sum.calls += now < other->expires_at ? other->calls : 0;
        sum.bytes += now < other->expires_at ? other->bytes : 0;
    }
    return weigh(announced, sum.calls, sum.bytes);
}

static struct verdict check(const struct allowance *allowance, const struct call *call, nanos now)
{
    const struct announced *announced = (const struct announced *)allowance;
    struct pending pending = all_pending(announced, now);
    double weight = weigh(announced, 1, size_of(call)).weight;
    nanos opens_at = 0;
    for (unsigned i = 0; i < announced->meter_count; i++) {
        const struct meter *meter = &announced->meters[i];
        nanos lag = meter->is_steady ? 0 : announced->lag;
        nanos own = meter_opens_at(meter, weight, pending, announced->tried_at, now - lag);
        opens_at = MAX(opens_at, MIN(own, NEVER - lag) + lag);
    }
    for (unsigned i = 0; i < announced->other_count; i++)
        if (announced->others[i].calls && announced->others[i].expires_at > now)
            opens_at = MIN(opens_at, announced->others[i].expires_at);
    return hold_until(HOLD_ANNOUNCED, MIN(opens_at, announced->tried_at + announced->max_pause),
                      now);
}

static bool start(struct allowance *allowance, struct call *call, nanos now)
{
    struct announced *announced = (struct announced *)allowance;
    announced->own.calls++;
    announced->own.bytes += size_of(call);
    announced->tried_at = now;
    return true;
}

static bool end(struct allowance *allowance, const struct call *call, const struct answer *answer,
                nanos now)
{
    struct announced *announced = (struct announced *)allowance;
    if (!announced->own.calls)
        return false;
    announced->own.calls--;
    announced->own.bytes -= size_of(call);
    for (unsigned i = 0; !answer && i < announced->meter_count; i++)
        meter_charge(&announced->meters[i], weigh(announced, 1, size_of(call)), now);
    return true;
}

/* NULL if there is no room for it. */
static struct meter *get_meter(struct announced *announced, uint32_t id)
{
    struct meter *stalest = announced->meters;
    for (unsigned i = 0; i < announced->meter_count; i++) {
        if (announced->meters[i].id == id)
            return &announced->meters[i];
        if (announced->meters[i].heard_at < stalest->heard_at)
            stalest = &announced->meters[i];
    }
    if (announced->meter_count < MOST_ANNOUNCED) {
        struct meter *more =
            reallocarray(announced->meters, announced->meter_count + 1, sizeof *more);
        if (!more)
            return NULL;
        announced->meters = more;
        stalest = &more[announced->meter_count++];
    }
    *stalest = (struct meter){.id = id};
    return stalest;
}

nanos announced_hear(struct allowance *allowance, const struct call *call,
                     const struct answer *answer, nanos now)
{
    struct announced *announced = (struct announced *)allowance;
    double size = (double)size_of(call);
    announced->usual_size +=
        (size - announced->usual_size) / (announced->usual_size > 0 ? SIZES_AVERAGED : 1);
    announced->tried_at = now;
    nanos spent_for = 0;
    /* An answer that says nothing shows that not all of its route's calls count. */
    for (unsigned i = 0; !answer->count && !*answer->bucket && i < announced->meter_count; i++) {
        struct meter *meter = &announced->meters[i];
        if (call->since >= meter->heard_at && now < meter->full_at)
            meter->doubts = DOUBTS_TO_IGNORE;
    }
    for (size_t i = 0; i < answer->count; i++) {
        struct meter *meter = get_meter(announced, answer->announced[i].id);
        if (!meter)
            continue;
        bool had_some = !meter->heard_at || meter_level(meter, (struct pending){0}, now) >= 1;
        meter_hear(meter, &answer->announced[i], answer, call, now);
        if (had_some && meter->left < 1 && !meter->is_steady && meter->full_at != NEVER &&
            meter->doubts < DOUBTS_TO_IGNORE)
            spent_for = MAX(spent_for, MIN(meter->full_at - now, announced->max_pause));
    }
    return spent_for;
}

bool announced_is_not(const struct allowance *allowance, const struct call *call,
                      const struct answer *answer, nanos now)
{
    const struct announced *announced = (const struct announced *)allowance;
    for (unsigned i = 0; i < announced->meter_count; i++)
        for (size_t j = 0; j < answer->count; j++)
            if (announced->meters[i].id == answer->announced[j].id &&
                meter_is_not(&announced->meters[i], &answer->announced[j], call, now))
                return true;
    return false;
}

static void set_max_pause(struct allowance *allowance, nanos max_pause, nanos now)
{
    struct announced *announced = (struct announced *)allowance;
    announced->max_pause = max_pause;
    announced->tried_at = MIN(announced->tried_at, now);
}

static nanos whole_at(const struct allowance *allowance)
{
    const struct announced *announced = (const struct announced *)allowance;
    nanos last = announced->tried_at + MEMORY;
    for (unsigned i = 0; i < announced->meter_count; i++)
        if (announced->meters[i].full_at != NEVER)
            last = MAX(last, announced->meters[i].full_at);
    return last;
}

static size_t show(const struct allowance *allowance, struct quota_snapshot *into, nanos now)
{
    static const char *const units[UNIT_COUNT] = {"requests", "tokens", "input-tokens",
                                                  "output-tokens"};
    const struct announced *announced = (const struct announced *)allowance;
    for (unsigned i = 0; i < announced->meter_count; i++) {
        const struct meter *meter = &announced->meters[i];
        into[i] = (struct quota_snapshot){
            .unit = units[meter->unit],
            .announced = true,
            .size = meter->has_size ? meter->size : 0,
            .level = meter_level(meter, all_pending(announced, now), now),
            .reset = meter->full_at == NEVER ? 0 : MAX(0, meter->full_at - now),
        };
    }
    return announced->meter_count;
}

static json_t *save(const struct allowance *allowance, nanos shift)
{
    const struct announced *announced = (const struct announced *)allowance;
    json_t *meters = json_array();
    for (unsigned i = 0; i < announced->meter_count; i++)
        json_array_append_new(meters, meter_save(&announced->meters[i], shift));
    return json_pack("{so sI sI sI sI}", "meters", meters, "tried_at",
                     time_to_save(announced->tried_at, shift), "usual_size",
                     (json_int_t)announced->usual_size, "calls", (json_int_t)announced->own.calls,
                     "bytes", (json_int_t)announced->own.bytes);
}

static void note_load(struct announced *announced, struct load load, nanos now)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < announced->other_count; i++)
        if (announced->others[i].member != load.member && announced->others[i].expires_at > now)
            announced->others[kept++] = announced->others[i];
    announced->other_count = kept;
    struct load *more = load.calls ? reallocarray(announced->others, kept + 1, sizeof *more) : NULL;
    if (more) {
        announced->others = more;
        more[announced->other_count++] = load;
    }
}

static void merge(struct allowance *allowance, json_t *saved, const struct provenance *from)
{
    struct announced *announced = (struct announced *)allowance;
    struct load load = {
        .member = from->member,
        .calls = (unsigned)saved_number(json_object_get(saved, "calls"), INT_MAX),
        .bytes = (uint64_t)saved_number(json_object_get(saved, "bytes"), INT64_MAX),
        .expires_at = from->now + from->lease,
    };
    nanos tried_at = saved_time(json_object_get(saved, "tried_at"), from);
    if (tried_at > announced->tried_at || !announced->meter_count) {
        announced->tried_at = tried_at;
        announced->usual_size =
            (double)saved_number(json_object_get(saved, "usual_size"), UINT32_MAX);
    }
    const json_t *meters = json_object_get(saved, "meters");
    for (size_t i = 0; i < json_array_size(meters); i++) {
        struct meter other;
        struct meter *meter = meter_load(&other, json_array_get(meters, i), from)
                                  ? get_meter(announced, other.id)
                                  : NULL;
        if (meter && !from->member)
            meter_charge(&other, weigh(announced, load.calls, load.bytes), from->now);
        if (meter)
            meter_merge(meter, &other, from->now);
    }
    if (from->member) {
        note_load(announced, load, from->now);
        announced->lag = CLOCK_TOLERANCE;
    }
}

static void destroy(struct allowance *allowance)
{
    struct announced *announced = (struct announced *)allowance;
    free(announced->meters);
    free(announced->others);
}

const struct allowance_kind announced_kind = {
    "announced", sizeof(struct announced),
    check,       start,
    NULL,        end,
    whole_at,    show,
    save,        merge,
    destroy,     set_max_pause,
};
