#include "dispatch/credential.h"

#include <utlist.h>

/* A bucket that a route has not shown for this long, while it showed others, is no longer its. */
#define ROUTE_MEMORY (60 * SECOND)

enum {
    UNKNOWN_ROUTES = 1 /* the id of the bucket that stands in for theirs */
};

/* While any bucket is spent, routes that have not been seen go one call at a time. */
struct scout {
    struct allowance base;
    const struct credential *credential;
    unsigned calls;
};

/* The verdict of the first bucket that is spent. */
static struct verdict check_buckets(const struct credential *credential, const struct call *call,
                                    nanos now)
{
    struct verdict verdict = NO_HOLD;
    for (const struct scope *bucket = credential->buckets; bucket && !verdict.hold;
         bucket = bucket->next)
        if (bucket->id != UNKNOWN_ROUTES)
            verdict = allowances_check(&bucket->allowances, call, now);
    return verdict;
}

static struct verdict check_scout(const struct allowance *allowance, const struct call *call,
                                  nanos now)
{
    const struct scout *scout = (const struct scout *)allowance;
    return scout->calls ? check_buckets(scout->credential, call, now) : NO_HOLD;
}

static bool start_scout(struct allowance *allowance, struct call *call UNUSED, nanos now UNUSED)
{
    ((struct scout *)allowance)->calls++;
    return false;
}

static bool end_scout(struct allowance *allowance, const struct call *call UNUSED,
                      const struct answer *answer UNUSED, nanos now UNUSED)
{
    ((struct scout *)allowance)->calls--;
    return false;
}

static const struct allowance_kind scout_kind = {"scout", sizeof(struct scout), check_scout,
                                                 start_scout, .end = end_scout};

static void free_bucket(struct credential *credential, struct scope *bucket)
{
    LL_DELETE(credential->buckets, bucket);
    credential->bucket_count--;
    allowances_clear(&bucket->allowances);
    free(bucket);
}

void credential_clear(struct credential *credential)
{
    while (credential->buckets)
        free_bucket(credential, credential->buckets);
    allowances_clear(&credential->own.allowances);
    free(credential->routes);
    credential->routes = NULL;
    credential->route_count = 0;
}

nanos credential_whole_at(const struct credential *credential)
{
    nanos last = allowances_whole_at(&credential->own.allowances);
    for (const struct scope *bucket = credential->buckets; bucket; bucket = bucket->next) {
        nanos own = allowances_whole_at(&bucket->allowances);
        last = MAX(last, own);
    }
    return last;
}

void call_set_bucket(struct call *call, struct scope *bucket)
{
    if (call->bucket)
        call->bucket->users--;
    if (bucket)
        bucket->users++;
    call->bucket = bucket;
}

static struct scope *find_bucket(const struct credential *credential, uint32_t id)
{
    struct scope *bucket = NULL;
    LL_SEARCH_SCALAR(credential->buckets, bucket, id, id);
    return bucket;
}

/* Beyond the bound, the unused bucket that is soonest whole makes way. */
static struct scope *get_bucket(struct credential *credential, uint32_t id, const char *name)
{
    struct scope *bucket = find_bucket(credential, id);
    if (bucket)
        return bucket;
    if (credential->bucket_count == MOST_BUCKETS) {
        for (struct scope *each = credential->buckets; each; each = each->next)
            if (!each->users && (!bucket || allowances_whole_at(&each->allowances) <
                                                allowances_whole_at(&bucket->allowances)))
                bucket = each;
        if (!bucket)
            return NULL;
        free_bucket(credential, bucket);
    }
    if (!(bucket = malloc(sizeof *bucket)))
        return NULL;
    *bucket = (struct scope){.credential = credential, .verdict = NO_HOLD, .id = id};
    memcpy(bucket->name, name, strnlen(name, sizeof bucket->name - 1));
    LL_PREPEND(credential->buckets, bucket);
    credential->bucket_count++;
    return bucket;
}

static struct route_note *find_route(const struct credential *credential, uint32_t route)
{
    for (unsigned i = 0; i < credential->route_count; i++)
        if (credential->routes[i].route == route)
            return &credential->routes[i];
    return NULL;
}

static struct route_note *get_route(struct credential *credential, uint32_t route)
{
    struct route_note *note = find_route(credential, route);
    if (note)
        return note;
    if (credential->route_count < MOST_ROUTES) {
        struct route_note *more =
            reallocarray(credential->routes, credential->route_count + 1, sizeof *more);
        if (!more)
            return NULL;
        credential->routes = more;
        note = &more[credential->route_count++];
    } else {
        note = credential->routes;
        for (unsigned i = 1; i < MOST_ROUTES; i++)
            if (credential->routes[i].seen_at[0] < note->seen_at[0])
                note = &credential->routes[i];
    }
    *note = (struct route_note){.route = route};
    return note;
}

/* Where every path begins differently, as on a web site, a new one is like the last. */
static const struct route_note *likely_route(const struct credential *credential, uint32_t route)
{
    const struct route_note *note = find_route(credential, route);
    if (note || credential->route_count < MOST_ROUTES)
        return note;
    for (unsigned i = 1; i < MOST_ROUTES; i++)
        if (credential->routes[i].buckets[0] != credential->routes[0].buckets[0])
            return NULL;
    return credential->routes;
}

/* Most routes of an API draw on one bucket, so a new one counts against the oldest until it is
 * seen. */
static struct scope *choose_for_unknown(struct credential *credential, const struct call *call,
                                        nanos now)
{
    struct scope *oldest = NULL;
    for (struct scope *bucket = credential->buckets; bucket; bucket = bucket->next)
        oldest = bucket->id == UNKNOWN_ROUTES ? oldest : bucket;
    if (!check_buckets(credential, call, now).hold)
        return oldest;
    struct scope *stand_in = get_bucket(credential, UNKNOWN_ROUTES, "");
    struct allowance *scout = stand_in ? allowances_get(&stand_in->allowances, &scout_kind) : NULL;
    if (!scout)
        return NULL;
    ((struct scout *)scout)->credential = credential;
    return stand_in;
}

struct scope *credential_choose(struct credential *credential, const struct call *call, nanos now)
{
    if (!credential->buckets || !call->ask.route)
        return NULL;
    struct scope *chosen = find_bucket(credential, call->refused_in);
    if (chosen)
        return chosen;
    const struct route_note *note = likely_route(credential, call->ask.route);
    if (!note)
        return choose_for_unknown(credential, call, now);
    nanos soonest = NEVER;
    for (size_t i = 0; i < BUCKETS_PER_ROUTE; i++) {
        struct scope *bucket = find_bucket(credential, note->buckets[i]);
        if (!bucket)
            continue;
        struct verdict verdict = allowances_check(&bucket->allowances, call, now);
        if (!verdict.hold)
            return bucket;
        if (!chosen || verdict.until < soonest) {
            chosen = bucket;
            soonest = verdict.until;
        }
    }
    return chosen;
}

static bool leads_to(const struct route_note *note, uint32_t bucket)
{
    for (size_t i = 0; i < BUCKETS_PER_ROUTE; i++)
        if (note->buckets[i] == bucket)
            return true;
    return false;
}

/* Returns whether the route had not led there. */
static bool note_route(struct route_note *note, uint32_t bucket, nanos seen_at)
{
    struct route_note former = *note;
    *note = (struct route_note){former.route, {bucket}, {seen_at}};
    for (size_t i = 0, kept = 1; i < BUCKETS_PER_ROUTE; i++) {
        if (former.buckets[i] && former.buckets[i] != bucket && kept < BUCKETS_PER_ROUTE &&
            seen_at - former.seen_at[i] < ROUTE_MEMORY) {
            note->buckets[kept] = former.buckets[i];
            note->seen_at[kept++] = former.seen_at[i];
        }
    }
    return !leads_to(&former, bucket);
}

/* A bucket without a name is known by the sizes of its quotas. If those turn out to be another
 * route's, this one leaves that bucket for one of its own. */
static uint32_t bucket_id(struct credential *credential, struct route_note *note,
                          const struct call *call, const struct answer *answer, nanos now)
{
    uint32_t id = hash_more(0, answer->bucket, strlen(answer->bucket));
    for (size_t i = 0; i < answer->count && !*answer->bucket; i++)
        id += hash_more(answer->announced[i].id, &answer->announced[i].size, sizeof(double));
    id = MAX(id, UNKNOWN_ROUTES + 1);
    uint32_t own = MAX(id ^ note->route << 8, UNKNOWN_ROUTES + 1);
    if (leads_to(note, own))
        return own;

    const struct scope *bucket = *answer->bucket ? NULL : find_bucket(credential, id);
    const struct allowance *known =
        bucket ? allowances_find(&bucket->allowances, &announced_kind) : NULL;
    if (!known || !announced_is_not(known, call, answer, now))
        return id;
    for (unsigned i = 0; i < credential->route_count; i++) {
        if (&credential->routes[i] != note && leads_to(&credential->routes[i], id)) {
            *note = (struct route_note){.route = note->route};
            return own;
        }
    }
    return id;
}

struct scope *credential_learn(struct credential *credential, const struct call *call,
                               const struct answer *answer, bool *is_news, nanos now)
{
    bool has_bucket = answer->count || *answer->bucket;
    /* An error may come from a gateway that knows nothing of quotas. */
    if (!call->ask.route || (!has_bucket && (!credential->buckets || answer->status >= 400)))
        return NULL;
    struct route_note *note = get_route(credential, call->ask.route);
    if (!note)
        return NULL;
    if (!has_bucket && note->buckets[0])
        return answer->is_cached || answer->status == 304
                   ? NULL
                   : find_bucket(credential, note->buckets[0]);
    struct scope *bucket =
        has_bucket
            ? get_bucket(credential, bucket_id(credential, note, call, answer, now), answer->bucket)
            : NULL;
    if (bucket || !note->buckets[0])
        *is_news = note_route(note, bucket ? bucket->id : 0, now);
    return bucket;
}

/* Routes are triples: the route, a bucket and when it was seen there. */
json_t *credential_save(const struct credential *credential, nanos shift)
{
    json_t *buckets = json_array();
    for (const struct scope *bucket = credential->buckets; bucket; bucket = bucket->next)
        if (bucket->id != UNKNOWN_ROUTES)
            json_array_append_new(buckets, json_pack("{sI ss so}", "id", (json_int_t)bucket->id,
                                                     "name", bucket->name, "allowances",
                                                     allowances_save(&bucket->allowances, shift)));
    json_t *routes = json_array();
    for (unsigned i = 0; i < credential->route_count; i++) {
        const struct route_note *note = &credential->routes[i];
        for (size_t j = BUCKETS_PER_ROUTE; j-- > 0;)
            if (note->buckets[j] || j == 0)
                json_array_append_new(routes, json_pack("[III]", (json_int_t)note->route,
                                                        (json_int_t)note->buckets[j],
                                                        time_to_save(note->seen_at[j], shift)));
    }
    return json_pack("{so so so}", "allowances",
                     allowances_save(&credential->own.allowances, shift), "buckets", buckets,
                     "routes", routes);
}

void credential_merge(struct credential *credential, json_t *saved, const struct provenance *from)
{
    allowances_merge(&credential->own.allowances, json_object_get(saved, "allowances"), from);
    size_t i;
    json_t *part;
    json_array_foreach(json_object_get(saved, "buckets"), i, part)
    {
        uint32_t id = (uint32_t)saved_number(json_object_get(part, "id"), UINT32_MAX);
        const char *name = json_string_value(json_object_get(part, "name"));
        struct scope *bucket =
            id > UNKNOWN_ROUTES && name ? get_bucket(credential, id, name) : NULL;
        if (bucket)
            allowances_merge(&bucket->allowances, json_object_get(part, "allowances"), from);
    }
    json_array_foreach(json_object_get(saved, "routes"), i, part)
    {
        struct route_note *note =
            get_route(credential, (uint32_t)saved_number(json_array_get(part, 0), UINT32_MAX));
        uint32_t bucket = (uint32_t)saved_number(json_array_get(part, 1), UINT32_MAX);
        nanos seen_at = saved_time(json_array_get(part, 2), from);
        if (note && (!note->buckets[0] || (bucket && seen_at > note->seen_at[0])))
            note_route(note, bucket, seen_at);
    }
}
