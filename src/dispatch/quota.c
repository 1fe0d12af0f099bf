/* The quotas that the settings give: at most so many starts in any span of such a length. */
#include "dispatch/allowances.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_MARGIN (100 * MILLISECOND)
/* After so long without a call, connections have to be made anew. */
#define QUIET_TIME (30 * SECOND)

enum {
    /* A larger quota lumps the starts in each such part of its span, and dates them as the last. */
    PARTS = 128
};

struct lump {
    nanos at;
    unsigned starts;
};

/* The latest starts, oldest first. */
struct start_log {
    struct quota_rule rule;
    struct lump *lumps;
    unsigned length, room;
    uint64_t starts;
    nanos cold_until; /* a moment after the last quiet time */
};

struct quota {
    struct allowance base;
    unsigned count;
    struct start_log logs[MOST_QUOTAS];
};

/* Requests do not all take equally long to reach the origin, so each counts a little longer. */
static nanos life(const struct start_log *log)
{
    return log->rule.span + MIN(log->rule.span / 32, LONGEST_MARGIN);
}

static void add(struct start_log *log, struct lump lump)
{
    nanos part = log->rule.starts > PARTS ? log->rule.span / PARTS + 1 : 1;
    bool is_apart = !log->length || lump.at / part > log->lumps[log->length - 1].at / part;
    if (is_apart && log->length == log->room) {
        struct lump *more = reallocarray(log->lumps, 2 * log->room + 1, sizeof *more);
        log->lumps = more ?: log->lumps;
        log->room = more ? 2 * log->room + 1 : log->room;
    }
    if (is_apart && log->length < log->room)
        log->lumps[log->length++] = (struct lump){lump.at, 0};
    if (!log->length)
        return;
    struct lump *last = &log->lumps[log->length - 1];
    *last = (struct lump){MAX(last->at, lump.at), last->starts + lump.starts};
    log->starts += lump.starts;
}

static void drop(struct start_log *log, unsigned place)
{
    log->starts -= log->lumps[place].starts;
    log->length--;
    memmove(log->lumps + place, log->lumps + place + 1, (log->length - place) * sizeof *log->lumps);
}

static struct verdict check(const struct allowance *allowance, const struct call *call UNUSED,
                            nanos now)
{
    const struct quota *quota = (const struct quota *)allowance;
    nanos opens_at = 0;
    for (const struct start_log *log = quota->logs; log < quota->logs + quota->count; log++) {
        uint64_t starts = log->starts;
        for (unsigned i = 0; starts >= log->rule.starts; starts -= log->lumps[i++].starts)
            opens_at = MAX(opens_at, log->lumps[i].at + life(log));
    }
    return hold_until(HOLD_QUOTA, opens_at, now);
}

static bool start(struct allowance *allowance, struct call *call, nanos now)
{
    struct quota *quota = (struct quota *)allowance;
    for (struct start_log *log = quota->logs; log < quota->logs + quota->count; log++) {
        if (!log->length || now - log->lumps[log->length - 1].at > QUIET_TIME)
            log->cold_until = now + MIN(log->rule.span, SECOND);
        while (log->length && log->lumps[0].at + life(log) <= now)
            drop(log, 0);
        add(log, (struct lump){now, 1});
    }
    call->is_timed = true;
    return true;
}

/* A call that had to connect first is dated anew; after a quiet time a little later still, since an
 * origin is slow over a crowd of new connections. */
static bool depart(struct allowance *allowance, const struct call *call, nanos now)
{
    struct quota *quota = (struct quota *)allowance;
    if (now - call->since < MILLISECOND)
        return false;
    for (struct start_log *log = quota->logs; log < quota->logs + quota->count; log++) {
        unsigned place = log->length;
        while (place > 0 && log->lumps[place - 1].at >= call->since)
            place--;
        if (place < log->length && call->since + life(log) > now) {
            log->starts--;
            if (--log->lumps[place].starts == 0)
                drop(log, place);
        }
        nanos delay = now < log->cold_until ? MIN(log->rule.span / 8, LONGEST_MARGIN) : 0;
        add(log, (struct lump){now + delay, 1});
    }
    return true;
}

static nanos empty_at(const struct start_log *log)
{
    return log->length ? log->lumps[log->length - 1].at + life(log) : 0;
}

static nanos whole_at(const struct allowance *allowance)
{
    const struct quota *quota = (const struct quota *)allowance;
    nanos last = 0;
    for (unsigned i = 0; i < quota->count; i++)
        last = MAX(last, empty_at(&quota->logs[i]));
    return last;
}

static size_t show(const struct allowance *allowance, struct quota_snapshot *into, nanos now)
{
    const struct quota *quota = (const struct quota *)allowance;
    for (unsigned i = 0; i < quota->count; i++) {
        const struct start_log *log = &quota->logs[i];
        double level = (double)log->rule.starts;
        for (unsigned j = 0; j < log->length; j++)
            level -= log->lumps[j].at + life(log) > now ? log->lumps[j].starts : 0;
        into[i] = (struct quota_snapshot){.unit = "requests",
                                          .size = (double)log->rule.starts,
                                          .level = MAX(0, level),
                                          .reset = MAX(0, empty_at(log) - now)};
    }
    return quota->count;
}

/* Gives the n-th latest start the later of the dates that the two logs have for theirs. */
static void absorb(struct start_log *log, const struct start_log *other)
{
    const struct start_log *const both[] = {log, other};
    struct start_log merged = {.rule = log->rule, .cold_until = log->cold_until};
    uint64_t rest[] = {log->starts, other->starts}; /* from the lump at `place` on */
    unsigned place[] = {0, 0};
    for (uint64_t due = MAX(rest[0], rest[1]); due > 0;) {
        nanos at = INT64_MIN;
        uint64_t next = 0;
        for (int i = 0; i < 2; i++) {
            if (rest[i] >= due)
                at = MAX(at, both[i]->lumps[place[i]].at);
            next = MAX(next, rest[i] - (rest[i] >= due ? both[i]->lumps[place[i]].starts : 0));
        }
        if (next < log->rule.starts)
            add(&merged, (struct lump){at, (unsigned)(MIN(due, log->rule.starts) - next)});
        due = next;
        for (int i = 0; i < 2; i++)
            if (rest[i] && rest[i] - both[i]->lumps[place[i]].starts == due)
                rest[i] -= both[i]->lumps[place[i]++].starts;
    }
    free(log->lumps);
    *log = merged;
}

static void destroy(struct allowance *allowance)
{
    struct quota *quota = (struct quota *)allowance;
    for (unsigned i = 0; i < quota->count; i++)
        free(quota->logs[i].lumps);
}

/* A log takes after the one with its own span, or else after them all. */
static void absorb_all(struct quota *quota, const struct quota *other)
{
    for (struct start_log *log = quota->logs; log < quota->logs + quota->count; log++) {
        bool has_twin = false;
        for (unsigned i = 0; i < other->count; i++)
            has_twin |= other->logs[i].rule.span == log->rule.span;
        for (unsigned i = 0; i < other->count; i++)
            if (!has_twin || other->logs[i].rule.span == log->rule.span)
                absorb(log, &other->logs[i]);
    }
}

void quota_set(struct allowance *allowance, const struct quotas *quotas)
{
    struct quota *quota = (struct quota *)allowance;
    struct quota former = *quota;
    for (quota->count = 0; quota->count < MOST_QUOTAS && quotas->at[quota->count].starts;
         quota->count++)
        quota->logs[quota->count] = (struct start_log){.rule = quotas->at[quota->count]};
    absorb_all(quota, &former);
    destroy(&former.base);
}

/* Each log is its size and its span, then a date and a number of starts for each lump. */
static json_t *save(const struct allowance *allowance, nanos shift)
{
    const struct quota *quota = (const struct quota *)allowance;
    json_t *logs = json_array();
    for (const struct start_log *log = quota->logs; log < quota->logs + quota->count; log++) {
        json_t *numbers =
            json_pack("[II]", (json_int_t)log->rule.starts, (json_int_t)log->rule.span);
        for (unsigned i = 0; i < log->length; i++) {
            json_array_append_new(numbers, json_integer(time_to_save(log->lumps[i].at, shift)));
            json_array_append_new(numbers, json_integer(log->lumps[i].starts));
        }
        json_array_append_new(logs, numbers);
    }
    return logs;
}

static void merge(struct allowance *allowance, json_t *saved, const struct provenance *from)
{
    struct quota *quota = (struct quota *)allowance;
    struct quota other = {.count = (unsigned)MIN(json_array_size(saved), MOST_QUOTAS)};
    for (unsigned i = 0; i < other.count; i++) {
        const json_t *numbers = json_array_get(saved, i);
        struct start_log *log = &other.logs[i];
        log->rule.starts = (uint64_t)MAX(1, saved_number(json_array_get(numbers, 0), INT_MAX));
        log->rule.span = saved_number(json_array_get(numbers, 1), LONGEST_SPAN);
        for (size_t j = 2; j + 1 < json_array_size(numbers); j += 2) {
            int64_t starts =
                saved_number(json_array_get(numbers, j + 1), INT_MAX - (int64_t)log->starts);
            if (starts)
                add(log,
                    (struct lump){saved_time(json_array_get(numbers, j), from), (unsigned)starts});
        }
    }
    if (!quota->count) {
        other.base = quota->base;
        *quota = other;
        return;
    }
    absorb_all(quota, &other);
    destroy(&other.base);
}

const struct allowance_kind quota_kind = {
    "quota", sizeof(struct quota), check, start, depart, NULL, whole_at, show, save,
    merge,   .destroy = destroy,
};
