#include "inspect/issuer.h"
#include "unit.h"

#include <stdio.h>

static const time_t START = 1700000000;
static const time_t HOUR = 3600;
static const time_t DAY = 86400;

static int set_up(void **state)
{
    struct ca ca;
    *state = issuer_new(false);
    if (!*state || !ca_generate(&ca, START))
        return -1;
    issuer_set_ca(*state, &ca);
    return 0;
}

static int tear_down(void **state)
{
    issuer_free(*state);
    return 0;
}

static X509 *leaf_for(struct issuer *issuer, unsigned host, time_t now)
{
    char name[32];
    struct authority subject;
    snprintf(name, sizeof name, "host%u.example", host);
    assert_null(authority_parse(name, strlen(name), &subject));
    SSL *session = issuer_session(issuer, &subject, now);
    assert_non_null(session);
    X509 *leaf = SSL_get_certificate(session);
    X509_up_ref(leaf);
    SSL_free(session);
    return leaf;
}

struct validity {
    time_t from, until;
};

static time_t moment_of(const ASN1_TIME *time)
{
    struct tm parts;
    assert_true(ASN1_TIME_to_tm(time, &parts));
    return timegm(&parts);
}

static struct validity validity_of(const X509 *leaf)
{
    return (struct validity){moment_of(X509_get0_notBefore(leaf)),
                             moment_of(X509_get0_notAfter(leaf))};
}

/* The test holds `leaf`, so that its address cannot have been given to another. */
static bool is_cached(struct issuer *issuer, unsigned host, time_t now, const X509 *leaf)
{
    X509 *again = leaf_for(issuer, host, now);
    bool is_same = again == leaf;
    X509_free(again);
    return is_same;
}

static void a_leaf_is_renewed_with_days_to_spare(void **state)
{
    unsigned renewals = 0;
    X509 *last = leaf_for(*state, 0, START);
    for (time_t now = START; now < START + 30 * DAY; now += HOUR) {
        X509 *leaf = leaf_for(*state, 0, now);
        struct validity validity = validity_of(leaf);
        assert_true(validity.from <= now - DAY && validity.until >= now + 3 * DAY);
        renewals += leaf != last;
        X509_free(last);
        last = leaf;
    }
    X509_free(last);
    assert_int_equal(renewals, 8);
}

static void a_clock_that_is_set_back_gets_a_new_leaf(void **state)
{
    X509_free(leaf_for(*state, 0, START + 100 * DAY));
    X509 *leaf = leaf_for(*state, 0, START);
    assert_true(validity_of(leaf).from < START);
    X509_free(leaf);
}

static void no_leaf_outlives_the_ca(void **state)
{
    time_t end = ca_expiry(issuer_ca(*state));
    X509 *leaf = leaf_for(*state, 0, end - HOUR);
    assert_int_equal(validity_of(leaf).until, end);
    X509_free(leaf);

    struct fault fault;
    assert_true(issuer_can_issue(*state, end - 1, &fault));
    assert_false(issuer_can_issue(*state, end, &fault));
    assert_non_null(strstr(fault.cause, "expired"));
}

static void a_full_cache_drops_the_leaf_unused_for_longest(void **state)
{
    X509 *used = leaf_for(*state, 0, START);
    X509 *oldest = leaf_for(*state, 1, START);
    X509 *second_oldest = leaf_for(*state, 2, START);
    for (unsigned host = 3; host < MOST_LEAVES; host++)
        X509_free(leaf_for(*state, host, START));
    assert_true(is_cached(*state, 0, START, used));

    X509_free(leaf_for(*state, MOST_LEAVES, START));
    assert_true(is_cached(*state, 0, START, used));
    assert_true(is_cached(*state, 2, START, second_oldest));
    assert_false(is_cached(*state, 1, START, oldest));
    /* A connection may still be using it. */
    assert_true(validity_of(oldest).until > START);

    X509_free(used);
    X509_free(oldest);
    X509_free(second_oldest);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_leaf_is_renewed_with_days_to_spare),
        TEST(a_clock_that_is_set_back_gets_a_new_leaf),
        TEST(no_leaf_outlives_the_ca),
        TEST(a_full_cache_drops_the_leaf_unused_for_longest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
