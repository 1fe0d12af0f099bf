#include "dispatch/records.h"

#include "dispatch/parking.h"
#include "dispatch/quota.h"
#include "dispatch/rate.h"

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

void records_take(struct gate *gate, enum news reader, bool all, const struct provenance *from,
                  json_t *records)
{
    nanos whole_at = allowances_whole_at(&gate->allowances);
    if ((gate->news & reader || (all && whole_at > from->now)) && is_of_interest(gate, reader))
        add(records,
            json_pack("{so}", "allowances", allowances_save(&gate->allowances, from->shift)), NULL,
            whole_at, from->shift);
    gate->news &= (uint8_t)~reader;

    for (struct credential *each = gate->credentials; each && (all || each->news & reader);
         each = each->next) {
        char id[sizeof "0123456789abcdef"];
        snprintf(id, sizeof id, "%016" PRIx64, each->key.id);
        whole_at = credential_whole_at(each);
        if (each->news & reader || whole_at > from->now)
            add(records, credential_save(each, from->shift), id, whole_at, from->shift);
        each->news &= (uint8_t)~reader;
    }
}

/* A gate with hosts has its settings, and takes no rate or quota that they do not give it. */
static void merge_own(struct gate *gate, json_t *saved, const struct provenance *from)
{
    bool had_rate = allowances_find(&gate->allowances, &rate_kind);
    bool had_quota = allowances_find(&gate->allowances, &quota_kind);
    allowances_merge(&gate->allowances, saved, from);
    if (gate->hosts && !had_rate)
        allowances_remove(&gate->allowances, &rate_kind);
    if (gate->hosts && !had_quota)
        allowances_remove(&gate->allowances, &quota_kind);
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
