/* The ways in which servers write quotas and waits. */
#include "proxy/limit_fields.h"
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A quarter second after the Date below. */
#define CALENDAR (1700000000 * SECOND + SECOND / 4)
#define DATE "Date: Tue, 14 Nov 2023 22:13:20 GMT\n"
#define SLOW_DATE "Date: Tue, 14 Nov 2023 22:13:00 GMT\n"

/* Each quota as left/size, then the seconds until it is full: after "~" if it refills steadily. */
static const struct {
    unsigned status;
    const char *fields, *meaning;
} cases[] = {
    {200, "Content-Type: text/plain\nX-Limit: 3\n", ""},
    {200,
     DATE "X-RateLimit-Limit: 60\nX-RateLimit-Remaining: 7\nX-RateLimit-Used: "
          "53\nX-RateLimit-Reset: 1700000030\nX-RateLimit-Resource: core\n",
     "[core] 7/60@29.75"},
    {200, SLOW_DATE "x-rate-limit-remaining: 7\nx-rate-limit-reset: 1700000030\n", "7/0@50"},
    {200, "x-ratelimit-remaining: 7\nx-ratelimit-reset: 1700000001500\n", "7/0@1.25"},
    {200, "X_RateLimit_Remaining: 7\nX_RateLimit_Reset: 2023-11-14T23:13:30+01:00\n", "7/0@9.75"},
    {200, "X-RateLimit-Remaining: 7\nX-RateLimit-Reset: Tue Nov 14 2023 23:13:30 GMT+0100 (CET)\n",
     "7/0@9.75"},
    {200, "x-ratelimit-used: 2\nx-ratelimit-remaining: 598.0\nx-ratelimit-reset: 30\n",
     "598/600@30"},
    {200,
     "x-ratelimit-limit-requests: 60\nx-ratelimit-limit-tokens: "
     "9000\nx-ratelimit-remaining-requests: 59\nx-ratelimit-remaining-tokens: "
     "10\nx-ratelimit-reset-requests: 12ms\nx-ratelimit-reset-tokens: 6m0s\n",
     "59/60~0.012 10/9000t~360"},
    {200,
     "anthropic-ratelimit-input-tokens-limit: 500\nanthropic-ratelimit-input-tokens-remaining: "
     "20\nanthropic-ratelimit-input-tokens-reset: 2023-11-14T22:13:25.5Z\n",
     "20/500i~5.25"},
    {200,
     "X-RateLimit-Bucket: ab c\nX-RateLimit-Limit: 5\nX-RateLimit-Remaining: "
     "0\nX-RateLimit-Reset-After: 1.337\nX-RateLimit-Reset: 1700000099.1\n",
     "[ab_c] 0/5@1.337"},
    {200,
     "X-App-Rate-Limit: 20:1,100:120\nX-App-Rate-Limit-Count: 3:1,50:120\nX-Method-Rate-Limit: "
     "9:10\nX-Method-Rate-Limit-Count: 1:10\n",
     "17/20@1 50/100@120 8/9@10"},
    {200, "RateLimit-Policy: \"a\";q=100;w=60, \"b\";q=9;w=1\nRateLimit: \"a\";r=50;t=30\n",
     "50/100@30"},
    {200, "RateLimit: limit=100, remaining=50, reset=5\nRateLimit-Policy: 100;w=60\n", "50/100@5"},
    {200, "RateLimit-Limit: 100, 100;w=60\nRateLimit-Remaining: 76;w=21600\n", "76/100@21600"},
    {200, "X-RateLimit-Limit-Minute: 5\nX-RateLimit-Remaining-Minute: 4\n", "4/5@60"},
    {200,
     "X-HubSpot-RateLimit-Max: 100\nX-HubSpot-RateLimit-Remaining: "
     "9\nX-HubSpot-RateLimit-Interval-Milliseconds: 10000\n",
     "9/100@10"},
    {200, "x-ms-user-quota-remaining: 10\nx-ms-user-quota-resets-after: 00:00:03\n", "10/0@3"},

    {200, "RateLimit: \"a\";r=0;t=30\nAge: 5\n", ""},
    {200, "RateLimit-Policy: \"a\";q=9;qu=\"content-bytes\"\nRateLimit: \"a\";r=0;t=30\n", ""},
    {200, "X-RateLimit-Limit: 5\nX-RateLimit-Remaining: 6\n", ""},
    {200, "X-RateLimit-Limit: 0\nX-RateLimit-Remaining: 0\n", ""},
    {200, "X-RateLimit-Remaining: -1\nRateLimit: ;;=,\"\n", ""},
    {200, "Retry-After: 5\n", ""},
    {403, "X-RateLimit-Remaining: 3\nX-RateLimit-Reset: 9\n", "3/0@9"},

    {403, "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 9\n", "refused 9 0/0@9"},
    {403, "Retry-After: 60\n", "refused 60"},
    {529, "", "refused 0"},
    {429, "Retry-After: 1.874\n", "refused 1.874"},
    {429, "Retry-After: 2\nretry-after-ms: 1500\n", "refused 1.5"},
    {429, "x-ms-retry-after-ms: 40\n", "refused 0.04"},
    {429, "X-RateLimit-Retry-After-Seconds: 3\n", "refused 3"},
    {429, "X-Retry-In: 1m30s\n", "refused 90"},
    {429, "Retry-After: 2 seconds\n", "refused 2"},
    {429, "Retry-After: 1700000010\n", "refused 9.75"},
    {429, "X-RateLimit-Reset-Ms: 700\n", "refused 0.7"},
    {503, SLOW_DATE "Retry-After: Tue, 14 Nov 2023 22:13:10 GMT\n", "refused 10"},
    {429, "Retry-After: 1\nX-RateLimit-Global: true\n", "refused 1 global"},
    {429, "x-ratelimit-remaining-requests: 0\nx-ratelimit-reset-requests: 1m\n",
     "refused 0 0/0~60"},
    {429, "Retry-After: soon\n", "refused 0"},
    {429, "Retry-After: -5\n", "refused 0"},
};

static void describe(const struct answer *answer, FILE *out)
{
    if (answer->is_refusal)
        fprintf(out, " refused %g%s", to_seconds(answer->wait), answer->is_global ? " global" : "");
    if (*answer->bucket)
        fprintf(out, " [%s]", answer->bucket);
    for (size_t i = 0; i < answer->count; i++) {
        const struct announcement *each = &answer->announced[i];
        fprintf(out, " %g/%g%s%c%g", each->left, each->size,
                (const char *[]){"", "t", "i", "o"}[each->unit], each->is_steady ? '~' : '@',
                to_seconds(each->reset));
    }
}

static void each_form_is_understood(void **state UNUSED)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char head[1024];
        int size =
            snprintf(head, sizeof head, "HTTP/1.1 %u X\n%s\n", cases[i].status, cases[i].fields);
        struct fault fault;
        struct response *response = response_parse(head, (size_t)size, "GET", &fault);
        assert_non_null(response);
        struct answer answer;
        limit_fields_read(response, CALENDAR, &answer);
        free(response);

        char meaning[256] = "";
        FILE *out = fmemopen(meaning, sizeof meaning, "w");
        describe(&answer, out);
        fclose(out);
        if (strcmp(meaning + 1, cases[i].meaning) != 0)
            fail_msg("%swas read as \"%s\"", head, meaning + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_form_is_understood)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
