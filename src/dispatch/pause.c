/*
 * The pause after a refusal, and the gentle restart: calls start again in steps of 1, 2, 4 and so
 * on. An accepted answer to one of a step's calls takes the next step, and so does a second without
 * a refusal. A call that ends otherwise gives its place in the step to another.
 */
#include "dispatch/allowances.h"

#define FIRST_GUESS (250 * MILLISECOND)
/* Members of a fleet may date one pause this differently. */
#define SAME_PAUSE (100 * MILLISECOND)

enum {
    LARGEST_STEP = 1024 /* beyond it the restart is over */
};

struct pause {
    struct allowance base;
    nanos resume_at;
    nanos guess; /* its length, if the origin named none */
    unsigned step, started;
    nanos step_ends_at;   /* 0 until a call starts in this step */
    int64_t first_serial; /* of this daemon's calls in this step; 0 if there is none */
};

static bool is_restarting(const struct pause *pause)
{
    return pause->step > 0 && pause->step <= LARGEST_STEP;
}

static void take_step(struct pause *pause, unsigned step)
{
    pause->step = step;
    pause->started = 0;
    pause->step_ends_at = pause->first_serial = 0;
}

static struct verdict check(const struct allowance *allowance, const struct call *call UNUSED,
                            nanos now)
{
    const struct pause *pause = (const struct pause *)allowance;
    if (now >= pause->resume_at && is_restarting(pause) && pause->started >= pause->step)
        return hold_until(HOLD_PROBE, pause->step_ends_at, now);
    return hold_until(HOLD_BACK_OFF, pause->resume_at, now);
}

static bool start(struct allowance *allowance, struct call *call, nanos now)
{
    struct pause *pause = (struct pause *)allowance;
    if (!is_restarting(pause))
        return false;
    if (pause->step_ends_at && now >= pause->step_ends_at)
        take_step(pause, 2 * pause->step);
    pause->step_ends_at = pause->step_ends_at ?: now + SECOND;
    pause->first_serial = pause->first_serial ?: call->serial;
    pause->started++;
    return true;
}

static bool end(struct allowance *allowance, const struct call *call, const struct answer *answer,
                nanos now)
{
    struct pause *pause = (struct pause *)allowance;
    if (!is_restarting(pause) || !pause->first_serial || call->serial < pause->first_serial)
        return false;
    pause->started -= pause->started > 0;
    if (answer && answer->is_refusal)
        pause->step_ends_at = now + SECOND;
    else if (answer)
        take_step(pause, 2 * pause->step);
    return true;
}

bool pause_until(struct allowance *allowance, nanos until, nanos now)
{
    struct pause *pause = (struct pause *)allowance;
    bool begins = pause->resume_at <= now;
    pause->resume_at = MAX(pause->resume_at, until);
    take_step(pause, 1);
    return begins;
}

nanos pause_guess(struct allowance *allowance, const struct call *call, nanos longest)
{
    struct pause *pause = (struct pause *)allowance;
    if (call->since < pause->resume_at)
        return 0;
    pause->guess = MIN(MAX(FIRST_GUESS, pause->step == 1 ? 2 * pause->guess : 0), longest);
    return pause->guess;
}

static void set_max_pause(struct allowance *allowance, nanos max_pause, nanos now)
{
    struct pause *pause = (struct pause *)allowance;
    pause->resume_at = MIN(pause->resume_at, now + max_pause);
}

static nanos whole_at(const struct allowance *allowance)
{
    return ((const struct pause *)allowance)->resume_at;
}

static json_t *save(const struct allowance *allowance, nanos shift)
{
    const struct pause *pause = (const struct pause *)allowance;
    return json_pack("{sIsIsisi}", "resume_at", time_to_save(pause->resume_at, shift), "guess",
                     (json_int_t)pause->guess, "step", pause->step, "started", pause->started);
}

static void merge(struct allowance *allowance, json_t *saved, const struct provenance *from)
{
    struct pause *pause = (struct pause *)allowance;
    nanos resume_at = saved_time(json_object_get(saved, "resume_at"), from);
    unsigned step = (unsigned)saved_number(json_object_get(saved, "step"), 2L * LARGEST_STEP);
    unsigned started = (unsigned)saved_number(json_object_get(saved, "started"), step);
    if (pause->step && resume_at < pause->resume_at - SAME_PAUSE)
        return;
    if (resume_at > pause->resume_at + SAME_PAUSE || step > pause->step) {
        pause->guess = saved_number(json_object_get(saved, "guess"), LONGEST_SPAN);
        take_step(pause, step);
    }
    pause->resume_at = MAX(pause->resume_at, resume_at);
    if (step == pause->step && started > pause->started) {
        pause->started = started;
        pause->step_ends_at = pause->step_ends_at ?: from->now + SECOND;
    }
}

const struct allowance_kind pause_kind = {
    "pause",        sizeof(struct pause),           check, start, NULL, end, whole_at, .save = save,
    .merge = merge, .set_max_pause = set_max_pause,
};
