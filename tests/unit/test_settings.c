/* What `headgate check` does not show: the manuals' coverage, and what the daemon asks a config. */
#include "base/file.h"
#include "config/listeners.h"
#include "config/rules.h"
#include "config/schema.h"
#include "load_config.h"
#include "unit.h"

struct manual {
    const char *path;
    const char *before, *after; /* a key's entry has these around its name */
    bool names_sections;
};

static void expect_entry(const struct manual *manual, const char *text, const char *section,
                         const char *key)
{
    char entry[128];
    bool qualified = manual->names_sections && *section;
    int length = snprintf(entry, sizeof entry, "%s%s%s%s", manual->before, qualified ? section : "",
                          qualified ? "." : "", key);
    for (const char *at = text; (at = strstr(at, entry)); at++)
        if (at[length] && strchr(manual->after, at[length]))
            return;
    fail_msg("%s lacks %s", manual->path, entry);
}

static void expect_entries(const struct manual *manual, const char *text, const char *section,
                           const struct setting *table)
{
    FOR_EACH_SETTING (setting, table)
        if (!setting->members)
            expect_entry(manual, text, section, setting->name);
}

static void the_manuals_cover_every_key(UNUSED void **state)
{
    static const struct manual manuals[] = {
        {"docs/man/headgate.conf.5", "\n.TP\n.BR ", " ", true},
        {"docs/configuration.md", " `", "`", true},
        {"etc/headgate.conf", "", " ", false},
    };
    assert_int_equal(chdir(getenv("srcdir") ?: "."), 0);
    for (const struct manual *manual = manuals; manual < manuals + COUNT_OF(manuals); manual++) {
        struct buffer file = {0};
        assert_null(text_file_read(manual->path, &file));
        const char *text = buffer_data(&file);
        expect_entries(manual, text, "", file_settings);
        expect_entries(manual, text, "listen", listener_settings);
        expect_entries(manual, text, "hosts", rule_settings);
        FOR_EACH_SETTING (setting, file_settings)
            if (setting->members)
                expect_entries(manual, text, setting->name, setting->members);
        buffer_free(&file);
    }
}

static void changes_that_need_a_restart_are_named(UNUSED void **state)
{
    struct config *running = load_config("fleet = { url = \"redis://:a@h\"; };", NULL);
    struct config *same = load_config("fleet = { url = \"redis://:a@h\"; }; max_pause = 1;", NULL);
    struct config *other = load_config(
        "fleet = { url = \"redis://:b@h\"; }; workers = 1; control_socket = \"/c\";", NULL);
    char names[SETTING_NAMES_SIZE];
    assert_false(config_needs_restart(running, same, names));
    assert_true(config_needs_restart(running, other, names));
    assert_string_equal(names, "workers, control_socket, fleet.url");
    config_release(running);
    config_release(same);
    config_release(other);
}

static unsigned level_at(const struct config *config, const char *bound)
{
    struct authority at = authority_of(bound);
    return config_listener(config, &(struct endpoint){at.address, at.port}).level;
}

static void priorities_become_levels(UNUSED void **state)
{
    struct config *config = load_config("listen = ({ address = \"127.0.0.1:1\"; priority = 70; },"
                                        "{ address = \"127.0.0.1:2\"; priority = -5; },"
                                        "{ address = \"127.0.0.1:3\"; priority = -5; },"
                                        "{ address = \"127.0.0.1:0\"; priority = 9; });",
                                        NULL);
    assert_int_equal(level_at(config, "127.0.0.1:2"), 0);
    assert_int_equal(level_at(config, "127.0.0.1:3"), 0);
    assert_int_equal(level_at(config, "127.0.0.2:1"), 1);
    assert_int_equal(level_at(config, "127.0.0.1:40000"), 2);
    assert_int_equal(level_at(config, "127.0.0.1:1"), 3);
    config_release(config);
}

static const char *parent_for(const struct config *config, const char *target)
{
    struct authority authority = authority_of(target);
    return config_parent_for(config, &authority, false);
}

static void the_environment_names_a_parent_if_the_file_does_not(UNUSED void **state)
{
    struct config_overrides environment = {
        .http_proxy = "u:p%40@parent:3128/",
        .no_proxy = "a.example, .b.example,,<local> c.example:8080,10.0.0.0/8,fd00::1",
    };
    struct config *config = load_config("", &environment);
    static const char *const direct[] = {
        "a.example:80", "x.a.example:80", "b.example:80", "c.example:8080", "10.1.1.1:80",
        "[fd00::1]:80", "localhost:80",   "127.0.0.2:80", "[::1]:80",       "0.0.0.0:80",
    };
    for (size_t i = 0; i < COUNT_OF(direct); i++)
        assert_null(parent_for(config, direct[i]));
    assert_string_equal(parent_for(config, "xa.example:80"), "http://u:p%40@parent:3128");
    assert_non_null(parent_for(config, "c.example:80"));
    config_release(config);

    config = load_config("upstream = { proxy = \"SOCKS5://own\"; };", &environment);
    assert_string_equal(parent_for(config, "a.example:80"), "socks5h://own:1080");
    config_release(config);
}

static void a_private_proxy_ignores_the_daemons_keys(UNUSED void **state)
{
    struct config *config = load_config(
        "listen = \"0.0.0.0:1\"; control_socket = \"/c\"; exit_on_idle = 1; max_requests = 2;"
        "hosts = ({ match = \"*\"; inspect = false; }, { match = \"pinned\"; inspect = false; });",
        &(struct config_overrides){.is_private = true, .inspect = INSPECT_ALWAYS});
    assert_true(config->listen_is_default);
    assert_null(config->control_socket);
    assert_int_equal(config->exit_on_idle, 0);
    assert_int_equal(config->max_requests, 2);
    assert_int_equal(config_host_policy(config, "a.example").inspect, INSPECT_ALWAYS);
    assert_int_equal(config_host_policy(config, "pinned").inspect, INSPECT_NEVER);
    config_release(config);
}

static void a_client_finds_the_daemon_in_a_faulty_file(UNUSED void **state)
{
    struct config *config = load_config(
        "typo = 1; access = { password_file = \"/nonexistent\"; }; control_socket = \"/c\";",
        &(struct config_overrides){.only_for_clients = true});
    assert_string_equal(config->control_socket, "/c");
    config_release(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manuals_cover_every_key),
        cmocka_unit_test(changes_that_need_a_restart_are_named),
        cmocka_unit_test(priorities_become_levels),
        cmocka_unit_test(the_environment_names_a_parent_if_the_file_does_not),
        cmocka_unit_test(a_private_proxy_ignores_the_daemons_keys),
        cmocka_unit_test(a_client_finds_the_daemon_in_a_faulty_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
