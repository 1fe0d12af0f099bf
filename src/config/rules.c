#include "config/rules.h"

#include "config/arena_hash.h"
#include "config/schema.h"

#include <utlist.h>

/* What the rules that name a group say about its shared limits. */
struct group {
    UT_hash_handle hh;
    struct host_rule rule;
};

static setting_mask key_named(const char *name)
{
    return setting_bit(rule_settings, setting_find(rule_settings, name));
}

/* Copies those of `keys` that `from` sets. */
static void take_keys(struct host_rule *to, const struct host_rule *from, setting_mask keys)
{
    keys &= from->keys;
    FOR_EACH_SETTING (key, rule_settings)
        if (keys & setting_bit(rule_settings, key))
            setting_copy(key, to, from);
    to->keys |= keys;
}

static bool read_rule(const struct reading *reading)
{
    struct host_rule **list = reading->field;
    struct host_rule *rule = arena_alloc(&reading->config->arena, sizeof *rule);
    if (!reading_allocated(reading, rule) ||
        !settings_read(reading, rule_settings, rule, &rule->keys))
        return false;
    if (!rule->match)
        return reading_fail(reading, "this rule needs a match, as in match = \"example.com\";");
    rule->place = reading_place(reading);
    DL_APPEND(*list, rule);
    return true;
}

static bool read_rules(const struct reading *reading)
{
    return reading_each(reading, read_rule);
}

static void print_rules(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    fputs("(\n", out);
    for (const struct host_rule *rule = *(struct host_rule *const *)field; rule;
         rule = rule->next) {
        fputs("  { ", out);
        FOR_EACH_SETTING (key, rule_settings)
            if (rule->keys & setting_bit(rule_settings, key))
                setting_print(key, rule, "", " ", out);
        fputs(rule->next ? "},\n" : "}\n", out);
    }
    fputs(")", out);
}

const struct setting_type rules_type = {.read = read_rules, .print = print_rules};

static bool fail_no_memory(const struct reading *reading, const struct host_rule *rule)
{
    return place_fail(rule->place, reading->error, "out of memory");
}

/* The order of rules means nothing, so two that are equally specific must not disagree. */
static bool join(const struct reading *reading, struct host_rule *sum, const struct host_rule *rule,
                 setting_mask keys, const char *kind, const char *name)
{
    FOR_EACH_SETTING (key, rule_settings) {
        bool both_set = keys & sum->keys & rule->keys & setting_bit(rule_settings, key);
        if (both_set && !setting_equal(key, sum, rule))
            return place_fail(rule->place, reading->error,
                              "hosts.%s: an earlier rule gives the %s \"%s\" another value",
                              key->name, kind, name);
    }
    take_keys(sum, rule, keys);
    return true;
}

static struct group *group_of(struct group **groups, const char *name, struct arena **arena)
{
    struct group *group = NULL;
    unsigned length = (unsigned)strlen(name);
    HASH_FIND(hh, *groups, name, length, group);
    if (group)
        return group;
    group = arena_alloc(arena, sizeof *group);
    if (!group)
        return NULL;
    HASH_ADD_KEYPTR(hh, *groups, name, length, group);
    return group->hh.tbl ? group : NULL;
}

/* A limit that one rule gives a group holds for every rule that names the group. */
static bool spread_group_limits(const struct reading *reading)
{
    setting_mask group_wide = 0;
    FOR_EACH_SETTING (key, rule_settings)
        if (key->traits & GROUP_WIDE)
            group_wide |= setting_bit(rule_settings, key);

    struct config *config = reading->config;
    struct group *groups = NULL;
    for (struct host_rule *rule = config->hosts.list; rule; rule = rule->next) {
        if (!rule->policy.group)
            continue;
        struct group *group = group_of(&groups, rule->policy.group, &config->arena);
        if (!group)
            return fail_no_memory(reading, rule);
        if (!join(reading, &group->rule, rule, group_wide, "group", rule->policy.group))
            return false;
    }
    for (struct host_rule *rule = config->hosts.list; rule; rule = rule->next)
        if (rule->policy.group)
            take_keys(rule, &group_of(&groups, rule->policy.group, &config->arena)->rule,
                      group_wide);
    return true;
}

static struct host_rule *sum_for(struct config *config, const struct pattern *pattern)
{
    void **value = pattern_set_add(&config->hosts.by_pattern, pattern, &config->arena);
    if (value && !*value)
        *value = arena_alloc(&config->arena, sizeof(struct host_rule));
    return value ? *value : NULL;
}

static bool index_rule(const struct reading *reading, const struct host_rule *rule)
{
    struct pattern pattern;
    char text[PATTERN_TEXT_SIZE];
    for (const void *cursor = NULL; pattern_set_next(rule->match, &cursor, &pattern);) {
        struct host_rule *sum = sum_for(reading->config, &pattern);
        if (!sum)
            return fail_no_memory(reading, rule);
        if (!join(reading, sum, rule, ~key_named("match"), "pattern",
                  pattern_format(&pattern, text)))
            return false;
    }
    return true;
}

/* A flag speaks of every host: it replaces what "*" says, and more specific rules still win. */
static bool apply_flags(const struct reading *reading, struct host_rule *defaults)
{
    const struct config_overrides *flags = reading->overrides;
    setting_mask replaced = 0;
    if (flags->max_requests_per_host)
        replaced |= key_named("max_requests");
    if (flags->rate_per_host) {
        replaced |= key_named("rate");
        if (!setting_read_text(reading, setting_find(rule_settings, "rate"), defaults,
                               "--rate-per-host", flags->rate_per_host))
            return false;
    }
    if (flags->inspect) {
        replaced |= key_named("inspect");
        defaults->policy.inspect = true;
    }
    struct host_rule *any =
        pattern_set_best(reading->config->hosts.by_pattern, (struct pattern_subject){0}).value;
    if (any)
        any->keys &= ~replaced;
    return true;
}

bool rules_finish(const struct reading *reading)
{
    struct config *config = reading->config;
    if (!spread_group_limits(reading))
        return false;
    for (const struct host_rule *rule = config->hosts.list; rule; rule = rule->next)
        if (!index_rule(reading, rule))
            return false;

    struct host_rule defaults = {.policy.max_requests = config->max_requests_per_host};
    if (!settings_set_defaults(reading, rule_settings, &defaults) ||
        !apply_flags(reading, &defaults))
        return false;
    config->hosts.defaults = defaults.policy;
    return true;
}

static bool take_unset_keys(const struct pattern_match *match, void *context)
{
    struct host_rule *merged = context;
    take_keys(merged, match->value, ~merged->keys);
    return true;
}

struct host_policy rules_policy(const struct config *config, struct pattern_subject subject)
{
    struct host_rule merged = {.policy = config->hosts.defaults};
    pattern_set_match(config->hosts.by_pattern, subject, take_unset_keys, &merged);
    return merged.policy;
}

struct host_policy config_host_policy(const struct config *config, const char *host)
{
    struct authority authority;
    if (!config->hosts.by_pattern || authority_parse(host, strlen(host), &authority))
        return config->hosts.defaults;
    return rules_policy(config, pattern_subject_of(&authority));
}
