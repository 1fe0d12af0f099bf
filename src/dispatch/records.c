#include "dispatch/records.h"

#include "dispatch/parking.h"

#include <inttypes.h>
#include <stdio.h>

static void add(json_t *records, json_t *record, const char *credential, nanos whole_at,
                nanos shift)
{
    if (credential)
        json_object_set_new(record, "credential", json_string(credential));
    json_object_set_new(record, "whole_at", json_integer(time_to_save(whole_at, shift)));
    json_array_append_new(records, record);
}

/* The fleet books the starts of a gate's rate itself, which needs no turns. */
static bool is_of_interest(const struct gate *gate, enum news reader)
{
    return reader != NEWS_FOR_FLEET || allowances_find(&gate->allowances, &quota_kind) ||
           allowances_resume_at(&gate->allowances);
}

bool records_have_news(const struct gate *gate, enum news reader)
{
    return (gate->news & reader && is_of_interest(gate, reader)) ||
           (gate->credentials && gate->credentials->news & reader);
}

/* Those with news must come first, so none is passed over here. */
void records_repeat(struct gate *gate, enum news reader, nanos now)
{
    if (allowances_whole_at(&gate->allowances) > now)
        gate->news |= (uint8_t)reader;
    for (struct credential *each = gate->credentials; each; each = each->next)
        each->news |= (uint8_t)reader;
}

json_t *records_take(struct gate *gate, enum news reader, size_t most, nanos shift)
{
    json_t *records = json_array();
    if (gate->news & reader && is_of_interest(gate, reader))
        add(records, json_pack("{so}", "allowances", allowances_save(&gate->allowances, shift)),
            NULL, allowances_whole_at(&gate->allowances), shift);
    gate->news &= (uint8_t)~reader;

    /* From the last, so that those with news still come first. */
    struct credential *last = NULL;
    size_t count = 0;
    for (struct credential *each = gate->credentials; each && each->news & reader;
         each = each->next, count++)
        last = each;
    for (count = MIN(count, most); count > 0; count--, last = last->prev) {
        char id[sizeof "0123456789abcdef"];
        snprintf(id, sizeof id, "%016" PRIx64, last->key.id);
        add(records, credential_save(last, shift), id, credential_whole_at(last), shift);
        last->news &= (uint8_t)~reader;
    }
    return records;
}

/* A gate with hosts has its settings, and takes no rate, quota or length of pause that they do not
 * give it. */
static void merge_own(struct gate *gate, json_t *saved, const struct provenance *from)
{
    bool had_rate = allowances_find(&gate->allowances, &rate_kind);
    bool had_quota = allowances_find(&gate->allowances, &quota_kind);
    allowances_merge(&gate->allowances, saved, from);
    if (!gate->hosts)
        return;
    if (!had_rate)
        allowances_remove(&gate->allowances, &rate_kind);
    if (!had_quota)
        allowances_remove(&gate->allowances, &quota_kind);
    allowances_set_max_pause(&gate->allowances, gate->max_pause, from->now);
}

void records_merge(struct dispatcher *dispatcher, struct gate *gate, json_t *record,
                   const struct provenance *from)
{
    const char *id = json_string_value(json_object_get(record, "credential"));
    if (!id) {
        merge_own(gate, json_object_get(record, "allowances"), from);
        return;
    }
    struct credential_table *all = &dispatcher->hosts.credentials;
    struct credential *credential =
        credential_table_get(all, gate, strtoull(id, NULL, 16), true, from->now);
    if (!credential)
        return;
    credential_merge(credential, record, from);
    if (gate->hosts)
        credential_table_configure(credential, from->now);
    parking_review(dispatcher, credential);
    credential_table_put(all, credential);
    credential_table_forget_whole(all, from->now);
}
