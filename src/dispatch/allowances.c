#include "dispatch/allowances.h"

#include <stdlib.h>
#include <utlist.h>

/* Those that records hold, in the order in which a list has them. Any other kind comes last. */
static const struct allowance_kind *const kinds[] = {&pause_kind, &quota_kind, &announced_kind,
                                                     &rate_kind};

static size_t order_of(const struct allowance_kind *kind)
{
    size_t order = 0;
    while (order < COUNT_OF(kinds) && kinds[order] != kind)
        order++;
    return order;
}

struct allowance *allowances_find(const struct allowances *list, const struct allowance_kind *kind)
{
    struct allowance *found = NULL;
    LL_SEARCH_SCALAR(list->first, found, kind, kind);
    return found;
}

struct allowance *allowances_get(struct allowances *list, const struct allowance_kind *kind)
{
    struct allowance *allowance = allowances_find(list, kind);
    if (allowance || !(allowance = calloc(1, kind->size)))
        return allowance;
    struct allowance **place = &list->first;
    while (*place && order_of((*place)->kind) < order_of(kind))
        place = &(*place)->next;
    *allowance = (struct allowance){kind, *place};
    return *place = allowance;
}

void allowances_remove(struct allowances *list, const struct allowance_kind *kind)
{
    struct allowance *allowance = allowances_find(list, kind);
    if (!allowance)
        return;
    LL_DELETE(list->first, allowance);
    if (kind->destroy)
        kind->destroy(allowance);
    free(allowance);
}

void allowances_clear(struct allowances *list)
{
    while (list->first)
        allowances_remove(list, list->first->kind);
}

bool allowances_configure(struct allowances *list, const struct host_policy *policy, nanos now)
{
    struct allowance *allowance;
    if (!policy || !policy->interval)
        allowances_remove(list, &rate_kind);
    else if ((allowance = allowances_get(list, &rate_kind)))
        rate_set(allowance, policy->interval, policy->burst, now);
    else
        return false;

    if (!policy || !policy->quotas.at[0].starts)
        allowances_remove(list, &quota_kind);
    else if ((allowance = allowances_get(list, &quota_kind)))
        quota_set(allowance, &policy->quotas);
    else
        return false;
    return true;
}

void allowances_set_max_pause(struct allowances *list, nanos max_pause, nanos now)
{
    for (struct allowance *each = list->first; each; each = each->next)
        if (each->kind->set_max_pause)
            each->kind->set_max_pause(each, max_pause, now);
}

struct verdict allowances_check(const struct allowances *list, const struct call *call, nanos now)
{
    struct verdict verdict = NO_HOLD;
    for (const struct allowance *each = list->first; each && !verdict.hold; each = each->next)
        verdict = each->kind->check(each, call, now);
    return verdict;
}

bool allowances_tell(struct allowances *list, enum call_event event, struct call *call,
                     const struct answer *answer, nanos now)
{
    bool changed = false;
    for (struct allowance *each = list->first; each; each = each->next) {
        if (event == CALL_STARTS)
            changed |= each->kind->start(each, call, now);
        else if (event == CALL_LEAVES && each->kind->send)
            changed |= each->kind->send(each, call, now);
        else if (event == CALL_ENDS && each->kind->end)
            changed |= each->kind->end(each, call, answer, now);
    }
    return changed;
}

nanos allowances_whole_at(const struct allowances *list)
{
    nanos last = 0;
    for (const struct allowance *each = list->first; each; each = each->next) {
        nanos own = each->kind->whole_at ? each->kind->whole_at(each) : 0;
        last = MAX(last, own);
    }
    return last;
}

nanos allowances_resume_at(const struct allowances *list)
{
    const struct allowance *pause = allowances_find(list, &pause_kind);
    return pause ? pause_kind.whole_at(pause) : 0;
}

size_t allowances_show(const struct allowances *list, struct quota_snapshot into[MOST_SHOWN],
                       nanos now)
{
    size_t count = 0;
    for (const struct allowance *each = list->first; each; each = each->next)
        count += each->kind->show ? each->kind->show(each, into + count, now) : 0;
    return count;
}

json_t *allowances_save(const struct allowances *list, nanos shift)
{
    json_t *saved = json_object();
    for (const struct allowance *each = list->first; each; each = each->next)
        if (each->kind->save)
            json_object_set_new(saved, each->kind->name, each->kind->save(each, shift));
    return saved;
}

void allowances_merge(struct allowances *list, json_t *saved, const struct provenance *from)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        json_t *part = json_object_get(saved, kinds[i]->name);
        struct allowance *allowance = part ? allowances_get(list, kinds[i]) : NULL;
        if (allowance)
            kinds[i]->merge(allowance, part, from);
    }
}
