#include "dispatch/meter.h"

#include <stdlib.h>

/* How much two answers of one window can disagree about its end, by the time that they travel. */
#define JITTER (100 * MILLISECOND)

enum {
    SAMPLES_AVERAGED = 8,
    TOKENS_BEYOND_BODY = 1000, /* bounds the first guess at a cost */
};

/* Before the pending calls are taken off. */
static double level_at(const struct meter *meter, nanos now)
{
    if (now >= meter->full_at)
        return meter->size;
    if (!meter->is_steady || meter->full_at == NEVER || now <= meter->heard_at)
        return meter->left;
    double passed = (double)(now - meter->heard_at) / (double)(meter->full_at - meter->heard_at);
    return meter->left + passed * (meter->size - meter->left);
}

static double cost_of(const struct meter *meter, struct pending calls)
{
    return meter->unit == UNIT_REQUESTS ? calls.calls : meter->cost * calls.weight;
}

double meter_level(const struct meter *meter, struct pending pending, nanos now)
{
    return MAX(0, level_at(meter, now) - cost_of(meter, pending));
}

nanos meter_opens_at(const struct meter *meter, double weight, struct pending pending,
                     nanos tried_at, nanos now)
{
    if (meter->doubts >= DOUBTS_TO_IGNORE)
        return 0;
    /* A cost in tokens is an estimate. What is kept in hand for that costs no throughput, since the
     * refill goes on; and a call that would need more than there can be goes alone. */
    double margin = meter->is_steady && meter->unit != UNIT_REQUESTS ? 2 : 1;
    double need = MIN(MAX(1, margin * cost_of(meter, (struct pending){1, weight})), meter->size);
    double goal = need + cost_of(meter, pending);

    /* The clocks may differ, so one call finds out whether a spent window has really ended. */
    if (!meter->is_steady && now >= meter->full_at && meter->left < need && pending.calls &&
        now < tried_at + SECOND)
        return tried_at + SECOND;
    if (level_at(meter, now) >= goal)
        return 0;
    if (meter->full_at == NEVER || goal > meter->size)
        return pending.calls ? NEVER : 0;
    if (!meter->is_steady)
        return meter->full_at;
    double share = (goal - meter->left) / (meter->size - meter->left);
    return meter->heard_at + span_of(share, meter->full_at - meter->heard_at);
}

static bool is_same_window(const struct meter *meter, nanos full_at, nanos slack, nanos now)
{
    return !meter->is_steady && now < meter->full_at && meter->full_at != NEVER &&
           full_at != NEVER && llabs(full_at - meter->full_at) <= slack + JITTER;
}

/* A shared window's end never comes nearer, nor is it full again while it lasts. */
bool meter_is_not(const struct meter *meter, const struct announcement *announced,
                  const struct call *call, nanos now)
{
    nanos margin = announced->slack + SECOND;
    if (meter->is_steady || meter->full_at == NEVER || now + margin >= meter->full_at ||
        announced->reset <= 0 || call->since < meter->heard_at ||
        meter->reset_form == RESET_IN_MILLISECONDS)
        return false;
    return now + announced->reset + margin < meter->full_at ||
           (meter->left < 1 && announced->left > meter->size / 2);
}

static void weigh_doubts(struct meter *meter, const struct announcement *announced,
                         const struct answer *answer, const struct call *call, nanos now)
{
    /* Calls that overlap can all be told of the zero that the last of them caused. */
    bool was_spent = meter->left < 1 && (meter->doubts > 0 || call->since >= meter->heard_at);
    if (announced->left >= 1)
        meter->doubts = (int8_t)MIN(meter->doubts, 0);
    else if (answer->is_refusal)
        meter->doubts = -1;
    else if (!meter->heard_at) /* more zeros are constants than are met on the very last call */
        meter->doubts = announced->size == 1 ? 0 : 1;
    else if (was_spent && now < meter->full_at && (!meter->is_steady || level_at(meter, now) < 0.5))
        meter->doubts = meter->doubts > 0 ? DOUBTS_TO_IGNORE : 1;
    /* The first call of a new window leaves something, unless that is all there is. */
    else if (was_spent && now >= meter->full_at && !meter->is_steady && announced->size != 1 &&
             meter->doubts >= 0)
        meter->doubts = (int8_t)MIN(meter->doubts + 1, DOUBTS_TO_IGNORE);
}

/* An answer out of order takes the fall of two calls and leaves none to the other, so the mean is
 * right. The first cannot tell its own cost from what others had used. */
static void learn_cost(struct meter *meter, const struct announcement *announced,
                       const struct call *call, nanos now)
{
    if (!meter->heard_at) {
        meter->cost =
            MIN(meter->size - announced->left, (double)call->ask.size + (double)TOKENS_BEYOND_BODY);
        return;
    }
    meter->samples = MIN(meter->samples + 1, SAMPLES_AVERAGED);
    double fall = MAX(0, level_at(meter, now) - announced->left);
    meter->cost += (fall - meter->cost) / meter->samples;
}

/* Whether a spent window has ended long before its time, but after a thousandth of that. */
static bool came_back_early(const struct meter *meter, const struct announcement *announced,
                            const struct call *call, nanos now)
{
    return meter->left < 1 && announced->left >= MAX(1, meter->size - 1) &&
           meter->full_at != NEVER && 2 * (now - meter->heard_at) < meter->full_at - now &&
           call->since >= meter->heard_at + (meter->full_at - meter->heard_at) / 1000;
}

static nanos read_full_at(struct meter *meter, const struct announcement *announced,
                          const struct answer *answer, const struct call *call, nanos now)
{
    bool is_spent_window = answer->is_refusal && !announced->is_steady && announced->left < 1;
    bool was_too_early = is_spent_window && meter->heard_at && now >= meter->full_at;
    if (was_too_early && meter->reset_form == RESET_IN_MILLISECONDS)
        meter->reset_form = RESET_AS_READ;
    else if ((was_too_early && now - meter->full_at < SECOND) ||
             (announced->is_bare && !announced->reset && meter->reset_form == RESET_AS_READ))
        meter->reset_form = RESET_ROUNDED_DOWN;
    else if (announced->is_bare && came_back_early(meter, announced, call, now))
        meter->reset_form = RESET_IN_MILLISECONDS;

    if (is_spent_window && answer->wait > 0)
        return now + answer->wait;
    if (announced->reset < 0)
        return NEVER;
    if (meter->reset_form == RESET_IN_MILLISECONDS)
        return now + announced->reset / 1000;
    return now + announced->reset + (meter->reset_form == RESET_ROUNDED_DOWN ? SECOND : 0);
}

void meter_hear(struct meter *meter, const struct announcement *announced,
                const struct answer *answer, const struct call *call, nanos now)
{
    meter->unit = announced->unit;
    meter->is_steady = announced->is_steady;
    meter->has_size = announced->size > 0;
    meter->size = meter->has_size ? announced->size : MAX(meter->size, announced->left + 1);
    weigh_doubts(meter, announced, answer, call, now);
    if (meter->unit != UNIT_REQUESTS && !answer->is_refusal)
        learn_cost(meter, announced, call, now);

    nanos full_at = read_full_at(meter, announced, answer, call, now);
    if (!answer->is_refusal && is_same_window(meter, full_at, announced->slack, now)) {
        meter->left = MIN(meter->left, announced->left);
        meter->full_at = MIN(meter->full_at, full_at);
        meter->heard_at = now;
        return;
    }
    /* Calls that overlap are answered in any order. The later word is the lower or the later
     * window's. */
    bool is_later = meter->is_steady || full_at == NEVER
                        ? announced->left <= level_at(meter, now)
                        : full_at > meter->full_at || now >= meter->full_at || answer->is_refusal;
    if (call->since >= meter->heard_at || is_later) {
        meter->left = announced->left;
        meter->full_at = full_at;
        meter->heard_at = now;
    }
}

void meter_charge(struct meter *meter, struct pending lost, nanos now)
{
    if (now < meter->full_at)
        meter->left = MAX(0, meter->left - cost_of(meter, lost));
}

json_t *meter_save(const struct meter *meter, nanos shift)
{
    return json_pack("{sI si sb sb si si si sf sf sf sI sI}", "id", (json_int_t)meter->id, "unit",
                     meter->unit, "steady", meter->is_steady, "sized", meter->has_size,
                     "reset_form", meter->reset_form, "samples", meter->samples, "doubts",
                     meter->doubts, "size", meter->size, "left", meter->left, "cost", meter->cost,
                     "heard_at", time_to_save(meter->heard_at, shift), "full_at",
                     meter->full_at == NEVER ? 0 : time_to_save(meter->full_at, shift));
}

bool meter_load(struct meter *meter, json_t *saved, const struct provenance *from)
{
    const json_t *full_at = json_object_get(saved, "full_at");
    json_int_t doubts = json_integer_value(json_object_get(saved, "doubts"));
    *meter = (struct meter){
        .id = (uint32_t)saved_number(json_object_get(saved, "id"), UINT32_MAX),
        .unit = (enum unit)saved_number(json_object_get(saved, "unit"), UNIT_COUNT - 1),
        .is_steady = json_is_true(json_object_get(saved, "steady")),
        .has_size = json_is_true(json_object_get(saved, "sized")),
        .reset_form = (enum reset_form)saved_number(json_object_get(saved, "reset_form"),
                                                    RESET_IN_MILLISECONDS),
        .samples = (uint8_t)saved_number(json_object_get(saved, "samples"), SAMPLES_AVERAGED),
        .doubts = (int8_t)MAX(-1, MIN(doubts, DOUBTS_TO_IGNORE)),
        .size = json_number_value(json_object_get(saved, "size")),
        .left = json_number_value(json_object_get(saved, "left")),
        .cost = json_number_value(json_object_get(saved, "cost")),
        .heard_at = saved_time(json_object_get(saved, "heard_at"), from),
        .full_at = json_integer_value(full_at) ? saved_time(full_at, from) : NEVER,
    };
    return meter->size > 0 && meter->left >= 0 && meter->left <= meter->size && meter->cost >= 0 &&
           meter->full_at >= meter->heard_at;
}

void meter_merge(struct meter *meter, const struct meter *other, nanos now)
{
    bool overlap = llabs(other->heard_at - meter->heard_at) < SECOND;
    bool is_later = !overlap ? other->heard_at > meter->heard_at
                    : other->is_steady || other->full_at == NEVER
                        ? level_at(other, now) < level_at(meter, now)
                        : other->full_at > meter->full_at;
    if (now < other->full_at && is_same_window(meter, other->full_at, SECOND - 2 * JITTER, now))
        meter->left = MIN(meter->left, other->left);
    else if (!meter->heard_at || is_later)
        *meter = *other;
}
