/* Starts at even intervals, as the origin sees them. */
#include "dispatch/allowances.h"

/* Timers fire late. A start up to this late does not push back the next, or a high rate could
 * never be reached. */
#define CATCH_UP (5 * MILLISECOND)

enum {
    /* After so many in a row that were slow to leave, the origin is taken to keep no connections.
     * All calls are then late alike, and to wait for them would only lose rate. */
    SLOW_DEPARTURES = 8
};

struct rate {
    struct allowance base;
    nanos interval;
    unsigned burst;
    unsigned slow_departures;
    nanos paid_at;  /* when the starts so far will have been earned */
    int64_t unsent; /* the serial of the last call while it is still connecting, else 0 */
};

static struct verdict check(const struct allowance *allowance, const struct call *call UNUSED,
                            nanos now)
{
    const struct rate *rate = (const struct rate *)allowance;
    nanos next = rate->paid_at - span_of(rate->burst - 1, rate->interval);
    /* The next call may find a connection ready, and would arrive together with the last. */
    return hold_until(HOLD_RATE, next + (rate->unsent ? MIN(2 * rate->interval, SECOND) : 0), now);
}

static bool start(struct allowance *allowance, struct call *call, nanos now)
{
    struct rate *rate = (struct rate *)allowance;
    rate->paid_at = MAX(rate->paid_at, MAX(call->since, now - CATCH_UP)) + rate->interval;
    bool is_spaced = rate->burst == 1 && rate->interval >= 4 * CATCH_UP;
    bool is_awaited =
        is_spaced && call->ask.kind == CALL_REQUEST && rate->slow_departures < SLOW_DEPARTURES;
    rate->unsent = is_awaited ? call->serial : 0;
    call->is_timed |= is_spaced;
    return true;
}

static bool end(struct allowance *allowance, const struct call *call,
                const struct answer *answer UNUSED, nanos now UNUSED)
{
    struct rate *rate = (struct rate *)allowance;
    if (rate->unsent == call->serial)
        rate->unsent = 0;
    return false;
}

static bool depart(struct allowance *allowance, const struct call *call, nanos now)
{
    struct rate *rate = (struct rate *)allowance;
    end(allowance, call, NULL, now);
    bool is_slow = now - call->since > CATCH_UP;
    rate->slow_departures = is_slow ? MIN(rate->slow_departures + 1, SLOW_DEPARTURES) : 0;
    if (!is_slow || rate->slow_departures == SLOW_DEPARTURES)
        return false;
    rate->paid_at = MAX(rate->paid_at, now + rate->interval);
    return true;
}

static nanos whole_at(const struct allowance *allowance)
{
    return ((const struct rate *)allowance)->paid_at;
}

static nanos paid_at_with(nanos paid_at, nanos from, nanos to, nanos now)
{
    return paid_at <= now || from == to ? paid_at
                                        : now + span_of((double)(paid_at - now) / (double)from, to);
}

void rate_set(struct allowance *allowance, nanos interval, unsigned burst, nanos now)
{
    struct rate *rate = (struct rate *)allowance;
    rate->paid_at = paid_at_with(rate->paid_at, rate->interval, interval, now);
    rate->interval = interval;
    rate->burst = MAX(1, burst);
}

static json_t *save(const struct allowance *allowance, nanos shift)
{
    const struct rate *rate = (const struct rate *)allowance;
    return json_pack("{sIsI}", "interval", (json_int_t)rate->interval, "paid_at",
                     time_to_save(rate->paid_at, shift));
}

static void merge(struct allowance *allowance, json_t *saved, const struct provenance *from)
{
    struct rate *rate = (struct rate *)allowance;
    nanos interval = MAX(1, saved_number(json_object_get(saved, "interval"), LONGEST_SPAN));
    if (!rate->interval)
        rate_set(allowance, interval, 1, from->now);
    nanos paid_at = saved_time(json_object_get(saved, "paid_at"), from);
    rate->paid_at = MAX(rate->paid_at, paid_at_with(paid_at, interval, rate->interval, from->now));
}

const struct allowance_kind rate_kind = {
    "rate", sizeof(struct rate), check, start, depart, end, whole_at, .save = save, .merge = merge,
};
