#include "inspect/issuer.h"
#include "unit.h"

#include <stdio.h>

static const time_t START = 1700000000;
static const time_t HOUR = 3600;
static const time_t DAY = 86400;

static int set_up(void **state)
{
    struct ca ca;
    *state = issuer_new();
    return *state && ca_generate(&ca, START) && issuer_set_ca(*state, &ca) ? 0 : -1;
}

static int tear_down(void **state)
{
    issuer_free(*state);
    return 0;
}

static struct leaf *ask(struct issuer *issuer, unsigned host, time_t now, struct fault *fault)
{
    char name[32];
    struct authority subject;
    snprintf(name, sizeof name, "host%u.example", host);
    assert_null(authority_parse(name, strlen(name), &subject));
    return issuer_leaf(issuer, &subject, now, fault);
}

static struct leaf *leaf_for(struct issuer *issuer, unsigned host, time_t now)
{
    struct fault fault;
    struct leaf *leaf = ask(issuer, host, now, &fault);
    assert_non_null(leaf);
    return leaf;
}

struct validity {
    time_t from, until;
};

static struct validity validity_of(struct leaf *leaf)
{
    gnutls_x509_crt_t certificate = NULL;
    assert_int_equal(gnutls_pcert_export_x509(&leaf->certificate, &certificate), 0);
    struct validity validity = {gnutls_x509_crt_get_activation_time(certificate),
                                gnutls_x509_crt_get_expiration_time(certificate)};
    gnutls_x509_crt_deinit(certificate);
    return validity;
}

/* The test holds `leaf`, so that its address cannot have been given to another. */
static bool is_cached(struct issuer *issuer, unsigned host, time_t now, const struct leaf *leaf)
{
    struct leaf *again = leaf_for(issuer, host, now);
    bool is_same = again == leaf;
    leaf_release(again);
    return is_same;
}

static void a_leaf_is_renewed_with_days_to_spare(void **state)
{
    unsigned renewals = 0;
    struct leaf *last = leaf_for(*state, 0, START);
    for (time_t now = START; now < START + 30 * DAY; now += HOUR) {
        struct leaf *leaf = leaf_for(*state, 0, now);
        struct validity validity = validity_of(leaf);
        assert_true(validity.from <= now - DAY && validity.until >= now + 3 * DAY);
        renewals += leaf != last;
        leaf_release(last);
        last = leaf;
    }
    leaf_release(last);
    assert_int_equal(renewals, 8);
}

static void a_clock_that_is_set_back_gets_a_new_leaf(void **state)
{
    leaf_release(leaf_for(*state, 0, START + 100 * DAY));
    struct leaf *leaf = leaf_for(*state, 0, START);
    assert_true(validity_of(leaf).from < START);
    leaf_release(leaf);
}

static void no_leaf_outlives_the_ca(void **state)
{
    time_t end = ca_expiry(issuer_ca(*state));
    struct leaf *leaf = leaf_for(*state, 0, end - HOUR);
    assert_int_equal(validity_of(leaf).until, end);
    leaf_release(leaf);

    struct fault fault;
    assert_null(ask(*state, 0, end, &fault));
    assert_non_null(strstr(fault.cause, "expired"));
}

static void a_full_cache_drops_the_leaf_unused_for_longest(void **state)
{
    struct leaf *used = leaf_for(*state, 0, START);
    struct leaf *oldest = leaf_for(*state, 1, START);
    struct leaf *second_oldest = leaf_for(*state, 2, START);
    for (unsigned host = 3; host < MOST_LEAVES; host++)
        leaf_release(leaf_for(*state, host, START));
    assert_true(is_cached(*state, 0, START, used));

    leaf_release(leaf_for(*state, MOST_LEAVES, START));
    assert_true(is_cached(*state, 0, START, used));
    assert_true(is_cached(*state, 2, START, second_oldest));
    assert_false(is_cached(*state, 1, START, oldest));
    /* A connection may still be using it. */
    assert_true(validity_of(oldest).until > START);

    leaf_release(used);
    leaf_release(oldest);
    leaf_release(second_oldest);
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
