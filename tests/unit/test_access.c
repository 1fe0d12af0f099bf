/* The decisions alone: no address here is ever dialled. */
#include "config/access.h"
#include "load_config.h"
#include "unit.h"

#include <crypt.h>

enum {
    REMOTE = 1,
    TUNNEL = 2,
    OWN = 4,
};

#define ALLOWED NULL
#define DENIED "access.deny"
#define LINK_LOCAL "link-local"
#define OWN_ADDRESS "own addresses"
#define PORT "80 and 443"

struct row {
    const char *allow, *deny; /* patterns with spaces between them */
    const char *target;
    const char *address; /* NULL through a parent */
    unsigned flags;
    const char *refusal;
};

static void print_list(FILE *out, const char *key, const char *patterns)
{
    fprintf(out, "%s = [%s", key, *patterns ? "\"" : "");
    for (const char *c = patterns; *c; c++)
        fprintf(out, *c == ' ' ? "\",%c\"" : "%c", *c);
    fprintf(out, "%s];", *patterns ? "\"" : "");
}

static struct config *config_for(const struct row *row)
{
    char text[512];
    FILE *out = fmemopen(text, sizeof text, "w");
    fputs("access = {", out);
    print_list(out, "allow", row->allow);
    print_list(out, "deny", row->deny);
    fputs("};", out);
    fclose(out);
    return load_config(text, NULL);
}

typedef const char *decision(const struct config *config, const struct access_question *question);

static const char *ask(decision *decide, const struct row *row, const char *address_text)
{
    struct config *config = config_for(row);
    struct authority target = authority_of(row->target);
    struct address address;
    assert_true(!address_text || address_parse(address_text, &address));
    struct access_question question = {
        .client_is_local = !(row->flags & REMOTE),
        .is_tunnel = row->flags & TUNNEL,
        .target = &target,
        .address = address_text ? &address : NULL,
        .address_is_own = address_text && (row->flags & OWN),
    };
    const char *refusal = decide(config, &question);
    config_release(config);
    return refusal;
}

static void expect(const struct row *row, const char *refusal)
{
    if (row->refusal ? !refusal || !strstr(refusal, row->refusal) : refusal != NULL)
        fail_msg("allow %s, deny %s, %s: %s", row->allow, row->deny, row->target,
                 refusal ? refusal : "allowed");
}

/* What is allowed in the end must also get past the early check. */
static void check(const struct row *rows, size_t count)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        expect(row, ask(access_refusal, row, row->address));
        if (!row->refusal)
            expect(row, ask(access_early_refusal, row, NULL));
    }
}

static void the_more_specific_entry_wins(UNUSED void **state)
{
    static const struct row rows[] = {
        {"", "", "a.example:22", "192.0.2.1", TUNNEL, ALLOWED},
        {"", "*", "a.example:80", "192.0.2.1", 0, DENIED},
        {".example", "*", "a.example:80", "192.0.2.1", 0, ALLOWED},
        {".example", "*", "a.test:80", "192.0.2.1", 0, DENIED},
        {"192.0.2.0/24", "*", "a.test:80", "192.0.2.1", 0, ALLOWED},
        {"*", ".example", "a.example:80", "192.0.2.1", 0, DENIED},
        {".b.example", ".example", "a.b.example:80", "192.0.2.1", 0, ALLOWED},
        {".example", ".b.example", "a.b.example:80", "192.0.2.1", 0, DENIED},
        {"*.example", ".example", "a.example:80", "192.0.2.1", 0, ALLOWED},
        {"10.1.0.0/16", "10.0.0.0/8", "a.example:80", "10.1.2.3", 0, ALLOWED},
        {"10.0.0.0/8", "10.1.0.0/16", "a.example:80", "10.1.2.3", 0, DENIED},
        {"", "10.0.0.0/8", "a.example:80", "::ffff:10.1.2.3", 0, DENIED},
        {"", "::/0", "a.example:80", "10.1.2.3", 0, ALLOWED},
        {"a.example", "10.0.0.0/8", "a.example:80", "10.1.2.3", 0, ALLOWED},
        {"10.1.2.3", ".example", "a.example:80", "10.1.2.3", 0, ALLOWED},
        {"10.0.0.0/8", "a.example", "a.example:80", "10.1.2.3", 0, DENIED},
        {".example", "0.0.0.0/0", "a.example:80", "10.1.2.3", 0, ALLOWED},
        {"a.example", "*:25", "a.example:25", "192.0.2.1", TUNNEL, ALLOWED},
        {"*:443", "*", "a.example:443", "192.0.2.1", 0, ALLOWED},
        {"*:443", "*", "a.example:80", "192.0.2.1", 0, DENIED},
        {"a.example", "a.example:25", "a.example:25", "192.0.2.1", 0, DENIED},
        {"a.example:443", "a.example", "a.example:443", "192.0.2.1", 0, ALLOWED},
    };
    check(rows, COUNT_OF(rows));
}

static void deny_wins_a_tie(UNUSED void **state)
{
    static const struct row rows[] = {
        {"*", "*", "a.example:80", "10.1.2.3", 0, DENIED},
        {"a.example", "a.example", "a.example:80", "10.1.2.3", 0, DENIED},
        {"a.example", "10.1.2.3", "a.example:80", "10.1.2.3", 0, DENIED},
        {"10.1.2.3", "a.example", "a.example:80", "10.1.2.3", 0, DENIED},
        {".a.example:80", "10.0.0.0/8", "a.example:80", "10.1.2.3", 0, DENIED},
        {"10.1.2.0/24", ".example", "a.example:80", "10.1.2.3", 0, DENIED},
    };
    check(rows, COUNT_OF(rows));
}

static void only_an_explicit_entry_opens_link_local(UNUSED void **state)
{
    static const struct row rows[] = {
        {"", "", "a.example:80", "169.254.7.7", 0, LINK_LOCAL},
        {"", "", "a.example:80", "::ffff:169.254.7.7", 0, LINK_LOCAL},
        {"", "", "a.example:80", "febf::1", 0, LINK_LOCAL},
        {"", "", "a.example:80", "169.255.0.0", 0, ALLOWED},
        {"* *:80", "", "a.example:80", "169.254.7.7", 0, LINK_LOCAL},
        {"*.example .a.example", "", "a.example:80", "169.254.7.7", 0, LINK_LOCAL},
        {"169.254.0.0/15 ::/0", "", "a.example:80", "169.254.7.7", 0, LINK_LOCAL},
        {"fe80::/9", "", "a.example:80", "fe80::1", 0, LINK_LOCAL},
        {"169.254.7.7:81", "", "a.example:80", "169.254.7.7", 0, LINK_LOCAL},
        {"169.254.0.0/16", "", "a.example:80", "169.254.7.7", 0, ALLOWED},
        {"fe80::/10", "", "a.example:80", "fe80::1", 0, ALLOWED},
        {"a.example", "", "a.example:80", "169.254.7.7", 0, ALLOWED},
        {"a.example", "169.254.7.7", "a.example:80", "169.254.7.7", 0, DENIED},
    };
    check(rows, COUNT_OF(rows));
}

static void only_an_explicit_entry_opens_this_machine(UNUSED void **state)
{
    static const struct row rows[] = {
        {"", "", "a.example:80", "192.0.2.1", OWN, ALLOWED},
        {"", "", "a.example:80", "192.0.2.1", REMOTE, ALLOWED},
        {"", "", "a.example:80", "192.0.2.1", REMOTE | OWN, OWN_ADDRESS},
        {"", "", "a.example:80", "127.9.9.9", REMOTE, OWN_ADDRESS},
        {"", "", "a.example:80", "::1", REMOTE, OWN_ADDRESS},
        {"", "", "a.example:80", "0.0.0.0", REMOTE, OWN_ADDRESS},
        {"", "", "a.example:80", "::", REMOTE, OWN_ADDRESS},
        {"* .example 0.0.0.0/0", "", "a.example:80", "127.0.0.1", REMOTE, OWN_ADDRESS},
        {"192.0.2.0/24", "", "a.example:80", "192.0.2.1", REMOTE | OWN, OWN_ADDRESS},
        {"192.0.2.1", "", "a.example:80", "192.0.2.1", REMOTE | OWN, ALLOWED},
        {"127.0.0.0/8", "", "localhost:80", "127.0.0.1", REMOTE, ALLOWED},
        {"localhost:80", "", "localhost:80", "::1", REMOTE, ALLOWED},
        {"localhost:81", "", "localhost:80", "::1", REMOTE, OWN_ADDRESS},
        {"", "127.0.0.0/8", "0.0.0.0:80", "0.0.0.0", 0, DENIED},
        {"", "::1", "[::]:80", "::", 0, DENIED},
    };
    check(rows, COUNT_OF(rows));
}

static void remote_clients_tunnel_to_web_ports(UNUSED void **state)
{
    static const struct row rows[] = {
        {"", "", "a.example:80", "192.0.2.1", REMOTE | TUNNEL, ALLOWED},
        {"", "", "a.example:443", "192.0.2.1", REMOTE | TUNNEL, ALLOWED},
        {"", "", "a.example:8080", "192.0.2.1", REMOTE, ALLOWED},
        {"", "", "a.example:22", "192.0.2.1", REMOTE | TUNNEL, PORT},
        {"* *:23", "", "a.example:22", "192.0.2.1", REMOTE | TUNNEL, PORT},
        {"*:22", "", "a.example:22", "192.0.2.1", REMOTE | TUNNEL, ALLOWED},
        {".example", "", "a.example:22", "192.0.2.1", REMOTE | TUNNEL, ALLOWED},
        {"192.0.2.0/24:22", "", "a.example:22", "192.0.2.1", REMOTE | TUNNEL, ALLOWED},
        {"*:22", "", "a.example:22", "127.0.0.1", REMOTE | TUNNEL, OWN_ADDRESS},
    };
    check(rows, COUNT_OF(rows));
}

static void through_a_parent_the_target_is_judged_as_written(UNUSED void **state)
{
    static const struct row rows[] = {
        {"", "10.0.0.0/8", "a.example:80", NULL, 0, ALLOWED},
        {"10.0.0.0/8", "*", "a.example:80", NULL, 0, DENIED},
        {"", "10.0.0.0/8", "0xa.1:80", NULL, 0, DENIED},
        {"", "", "2851997447:80", NULL, 0, LINK_LOCAL},
        {"", "", "a.localhost:80", NULL, REMOTE, OWN_ADDRESS},
        {"", "", "a.example:22", NULL, REMOTE | TUNNEL, PORT},
    };
    check(rows, COUNT_OF(rows));
}

static void hopeless_targets_are_refused_before_a_look_up(UNUSED void **state)
{
    static const struct row rows[] = {
        {".example", "*", "a.test:80", NULL, 0, DENIED},
        {"10.0.0.0/8", ".test", "a.test:80", NULL, 0, DENIED},
        {"10.0.0.0/8", "*", "192.0.2.1:80", NULL, 0, DENIED},
        {"", "", "a.test:22", NULL, REMOTE | TUNNEL, PORT},
        {"", "", "localhost:80", NULL, REMOTE, OWN_ADDRESS},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect(&rows[i], ask(access_early_refusal, &rows[i], NULL));
}

static bool admits(const char *settings, const char *client)
{
    struct config *config = load_config(settings, NULL);
    struct authority authority = authority_of(client);
    bool admitted = access_admits_client(config, &authority.address);
    config_release(config);
    return admitted;
}

static void clients_are_admitted_by_address(UNUSED void **state)
{
    const char *listed = "access = { clients = [\"10.0.0.0/8\", \"2001:db8::7\"]; };";
    assert_true(admits(listed, "10.255.0.1"));
    assert_true(admits(listed, "2001:db8::7"));
    assert_true(admits(listed, "127.0.0.9"));
    assert_true(admits(listed, "::1"));
    assert_false(admits(listed, "11.0.0.1"));
    assert_false(admits("", "10.0.0.1"));
    assert_true(admits("access = { clients = \"*\"; };", "2001:db8::8"));
    assert_true(admits("access = { password_file = \"/dev/null\"; };", "10.0.0.1"));
    assert_false(
        admits("access = { password_file = \"/dev/null\"; clients = \"10.0.0.2\"; };", "10.0.0.1"));
}

static void passwords_are_checked_for_their_own_user(UNUSED void **state)
{
    int fd = memfd_create("passwords", MFD_CLOEXEC);
    dprintf(fd, "# users\r\n\r\none:%s\r\n", crypt("first", crypt_gensalt("$2y$", 4, NULL, 0)));
    dprintf(fd, "two:%s:a comment", crypt("se:cond", crypt_gensalt("$6$", 1000, NULL, 0)));
    char text[128];
    snprintf(text, sizeof text, "access = { password_file = \"%d\"; };", fd);
    struct config *config = load_config(text, NULL);
    close(fd);

    assert_true(access_password_matches(config, "one", "first"));
    assert_true(access_password_matches(config, "two", "se:cond"));
    assert_false(access_password_matches(config, "one", "se:cond"));
    assert_false(access_password_matches(config, "one", ""));
    /* One of these is the right password for the hash that stands in for the unknown user's. */
    assert_false(access_password_matches(config, "three", "first"));
    assert_false(access_password_matches(config, "three", "se:cond"));
    config_release(config);

    config = load_config("access = { password_file = \"/dev/null\"; };", NULL);
    assert_false(access_password_matches(config, "", ""));
    config_release(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_more_specific_entry_wins),
        cmocka_unit_test(deny_wins_a_tie),
        cmocka_unit_test(only_an_explicit_entry_opens_link_local),
        cmocka_unit_test(only_an_explicit_entry_opens_this_machine),
        cmocka_unit_test(remote_clients_tunnel_to_web_ports),
        cmocka_unit_test(through_a_parent_the_target_is_judged_as_written),
        cmocka_unit_test(hopeless_targets_are_refused_before_a_look_up),
        cmocka_unit_test(clients_are_admitted_by_address),
        cmocka_unit_test(passwords_are_checked_for_their_own_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
