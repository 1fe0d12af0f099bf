#include "config/rules.h"

#include "config/arena_hash.h"
#include "config/values.h"

#include <utlist.h>

#define RULE(member) .offset = offsetof(struct host_rule, member)

const struct setting rule_settings[] = {
    {"match", &hosts_type, RULE(match), .traits = OPTIONAL},
    {"max_requests", &whole_type, RULE(policy.max_requests), 1, MOST_REQUESTS,
     .traits = GROUP_TAKES_LEAST},
    {"group", &group_name_type, RULE(policy.group), .most = 64},
    {"rate", &rate_type, RULE(policy.interval), 1 / MILLION, YEAR + DAY,
     .traits = GROUP_TAKES_MOST},
    {"burst", &whole_type, RULE(policy.burst), 1, 100000, "1", .traits = GROUP_TAKES_LEAST},
    {"quota", &quotas_type, RULE(policy.quotas), INSTANT, YEAR + DAY, .traits = GROUP_WIDE},
    {"per", &quota_owner_type, RULE(policy.per), .traits = GROUP_TAKES_LEAST | NEEDS_RESPONSES},
    {"max_pause", &seconds_type, RULE(policy.max_pause), 0, YEAR, .traits = GROUP_TAKES_MOST},
    {"announced", &boolean_type, RULE(policy.announced), .traits = GROUP_TAKES_MOST},
    {"adaptive", &boolean_type, RULE(policy.adaptive),
     .traits = GROUP_TAKES_MOST | NEEDS_RESPONSES},
    {"retries", &whole_type, RULE(policy.retries), 0, 100, .traits = NEEDS_RESPONSES},
    {"count", &tunnel_count_type, RULE(policy.count)},
    {"unlimited", &boolean_type, RULE(policy.unlimited)},
    {"inspect", &inspection_type, RULE(policy.inspect)},
    {"shared", &boolean_type, RULE(policy.shared), .traits = GROUP_TAKES_MOST},
    {0},
};

struct host_group {
    UT_hash_handle hh;
    struct host_rule limits; /* only group-wide keys */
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
    if (!rule || !settings_read(reading, rule_settings, rule, &rule->keys))
        return false;
    if (!rule->match)
        return reading_fail(reading, "this rule needs a match, as in match = \"example.com\";");
    rule->place = reading_place(reading);
    DL_APPEND(*list, rule);
    return true;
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

const struct setting_type rules_type = {
    .takes_list = true, .read = read_rule, .print = print_rules};

static struct host_group *find_group(const struct config *config, const char *name)
{
    struct host_group *group = NULL;
    if (name)
        HASH_FIND(hh, config->hosts.groups, name, (unsigned)strlen(name), group);
    return group;
}

static bool add_group(struct config *config, const char *name)
{
    struct arena **arena = &config->arena;
    struct host_group *group = arena_alloc(arena, sizeof *group);
    if (group)
        HASH_ADD_KEYPTR(hh, config->hosts.groups, name, (unsigned)strlen(name), group);
    return group && group->hh.tbl;
}

/* No limit that a rule states is ever passed: where they differ, the group takes the strictest. */
static void tighten_group(const struct config *config, const struct host_rule *member)
{
    struct host_group *group = find_group(config, member->policy.group);
    FOR_EACH_SETTING (key, rule_settings) {
        if (!group || !(key->traits & GROUP_WIDE))
            continue;
        setting_mask bit = setting_bit(rule_settings, key);
        if (key->type->join) {
            key->type->join((char *)&group->limits + key->offset,
                            (const char *)member + key->offset);
            group->limits.keys |= member->keys & bit;
            continue;
        }
        bool is_less = setting_magnitude(key, member) < setting_magnitude(key, &group->limits);
        if (!(group->limits.keys & bit) || is_less == ((key->traits & GROUP_TAKES_LEAST) != 0))
            take_keys(&group->limits, member, bit);
    }
}

static bool collect_groups(struct config *config)
{
    for (const struct host_rule *rule = config->hosts.list; rule; rule = rule->next) {
        const char *name = rule->policy.group;
        if (name && !find_group(config, name) && !add_group(config, name))
            return false;
        tighten_group(config, rule);
    }
    return true;
}

static struct host_rule *sum_for(struct config *config, const struct pattern *pattern)
{
    void **value = pattern_set_add(&config->hosts.by_pattern, pattern, &config->arena);
    if (value && !*value)
        *value = arena_alloc(&config->arena, sizeof(struct host_rule));
    return value ? *value : NULL;
}

static const struct setting *first_conflict(const struct host_rule *a, const struct host_rule *b)
{
    FOR_EACH_SETTING (key, rule_settings)
        if ((a->keys & b->keys & setting_bit(rule_settings, key)) && !setting_equal(key, a, b))
            return key;
    return NULL;
}

static bool index_rule(const struct reading *reading, const struct host_rule *rule)
{
    struct pattern pattern;
    char text[PATTERN_TEXT_SIZE];
    for (const void *cursor = NULL; pattern_set_next(rule->match, &cursor, &pattern);) {
        struct host_rule *sum = sum_for(reading->config, &pattern);
        if (!sum)
            return false;
        /* The order of rules means nothing, so neither of two for one pattern can win. */
        const struct setting *conflict = first_conflict(sum, rule);
        if (conflict)
            return place_fail(rule->place, reading->error,
                              "hosts.%s: an earlier rule gives \"%s\" another value",
                              conflict->name, pattern_format(&pattern, text));
        take_keys(sum, rule, ~key_named("match"));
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
    reading->config->inspect.is_off = flags->inspect == INSPECT_NEVER;
    if (flags->inspect != INSPECT_AUTO) {
        replaced |= key_named("inspect");
        defaults->policy.inspect = flags->inspect;
    }
    const struct pattern everything = {.kind = PATTERN_ANY};
    struct host_rule *any = pattern_set_best(reading->config->hosts.by_pattern, &everything).value;
    if (any)
        any->keys &= ~replaced;
    return true;
}

static bool take_unset_keys(const struct pattern_match *match, void *context)
{
    struct host_rule *merged = context;
    take_keys(merged, match->value, ~merged->keys);
    return true;
}

static struct host_rule merge(const struct config *config, const struct pattern *subject)
{
    struct host_rule merged = {.policy = config->hosts.defaults};
    pattern_set_match(config->hosts.by_pattern, subject, take_unset_keys, &merged);
    return merged;
}

/*
 * The rules that name a group have had their say, and outrank wider rules. What is left is to heed
 * narrower rules for hosts in a group, and wider ones for the keys that are still open.
 */
static void complete_groups(const struct config *config)
{
    struct pattern pattern;
    const void *cursor = NULL;
    while (pattern_set_next(config->hosts.by_pattern, &cursor, &pattern)) {
        struct host_rule *sum = pattern_set_best(config->hosts.by_pattern, &pattern).value;
        const struct host_group *group = find_group(config, sum->policy.group);
        if (group)
            take_keys(sum, &group->limits, ~sum->keys);
    }
    for (cursor = NULL; pattern_set_next(config->hosts.by_pattern, &cursor, &pattern);) {
        struct host_rule member = merge(config, &pattern);
        tighten_group(config, &member);
    }
}

bool rules_finish(const struct reading *reading)
{
    struct config *config = reading->config;
    for (const struct host_rule *rule = config->hosts.list; rule; rule = rule->next)
        if (!index_rule(reading, rule))
            return false;

    struct host_rule defaults = {.policy = {.max_requests = config->max_requests_per_host,
                                            .max_pause = config->max_pause,
                                            .announced = true}};
    if (!settings_set_defaults(reading, rule_settings, &defaults) ||
        !apply_flags(reading, &defaults) || !collect_groups(config))
        return false;
    config->hosts.defaults = defaults.policy;
    complete_groups(config);
    return true;
}

struct host_policy rules_policy(const struct config *config, const struct pattern *subject)
{
    struct host_rule merged = merge(config, subject);
    const struct host_group *group = find_group(config, merged.policy.group);
    if (group)
        take_keys(&merged, &group->limits, group->limits.keys);
    if (config->inspect.is_off)
        merged.policy.inspect = INSPECT_NEVER;
    return merged.policy;
}

struct host_policy config_host_policy(const struct config *config, const char *host)
{
    struct authority authority;
    if (!config->hosts.by_pattern || authority_parse(host, strlen(host), &authority))
        return config->hosts.defaults;
    struct pattern subject = pattern_of_authority(&authority);
    return rules_policy(config, &subject);
}

void config_turn_off_inspection(struct config *config)
{
    config->inspect.is_off = true;
    config->hosts.defaults.inspect = INSPECT_NEVER;
}

enum inspection config_inspection(const struct config *config)
{
    struct pattern pattern = {.kind = PATTERN_ANY};
    enum inspection most = rules_policy(config, &pattern).inspect;
    for (const void *cursor = NULL;
         pattern_set_next(config->hosts.by_pattern, &cursor, &pattern);) {
        enum inspection inspection = rules_policy(config, &pattern).inspect;
        if (most == INSPECT_NEVER || inspection == INSPECT_ALWAYS)
            most = inspection;
    }
    return most;
}
