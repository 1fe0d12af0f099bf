/* The fields that announce quotas: what is read of them is in range, and holds a call for no longer
 * than it may. */
#include "dispatch/allowances.h"
#include "fuzz.h"
#include "proxy/limit_fields.h"

#define PATIENCE (60 * SECOND)

static void check_range(const struct answer *answer)
{
    assert(answer->count <= MOST_ANNOUNCED && strlen(answer->bucket) < BUCKET_NAME_SIZE);
    assert(answer->wait >= 0 && answer->wait < LONGEST_SPAN &&
           (answer->is_refusal || !answer->wait));
    for (size_t i = 0; i < answer->count; i++) {
        const struct announcement *each = &answer->announced[i];
        assert(each->left >= 0 && (each->size == 0 || each->left <= each->size));
        assert(each->reset < LONGEST_SPAN && each->slack >= 0);
    }
}

/* The input is one head after another, all from one bucket. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct allowances list = {0};
    struct allowance *announced = allowances_get(&list, &announced_kind);
    allowances_set_max_pause(&list, PATIENCE, 0);
    nanos now = SECOND;
    for (size_t length; (length = head_length((const char *)data, size)); size -= length) {
        struct fault fault;
        struct response *response = response_parse((const char *)data, length, "GET", &fault);
        data += length;
        if (!response)
            continue;
        struct answer answer;
        limit_fields_read(response, 1700000000 * SECOND, &answer);
        free(response);
        check_range(&answer);

        struct call call = {.ask.size = length, .since = now};
        now += (nanos)length * MILLISECOND;
        announced_hear(announced, &call, &answer, now);
        struct verdict verdict = allowances_check(&list, &call, now);
        assert(!verdict.hold || (verdict.until > now && verdict.until <= now + PATIENCE));

        json_t *saved = allowances_save(&list, 0);
        allowances_merge(&list, saved, &(struct provenance){.now = now});
        json_decref(saved);
    }
    allowances_clear(&list);
    return 0;
}
