#include "config/print.h"

#include "config/access.h"
#include "config/rules.h"
#include "config/schema.h"
#include "config/values.h"

/*
 * Why a key that `rule` sets does less than it seems to, for hosts whose settings come to `actual`.
 * Returns the rest of a sentence that starts with the key's name, or NULL.
 */
static const char *caveat(const struct config *config, const struct setting *key,
                          const struct host_rule *rule, const struct host_rule *actual)
{
    const struct host_policy *policy = &actual->policy;
    if (!(key->traits & (NEEDS_RESPONSES | GROUP_WIDE)))
        return NULL;
    if (!setting_equal(key, rule, actual))
        return policy->group ? "yields to a stricter value for another host of the group" : NULL;
    if (setting_equal(key, rule, &(struct host_rule){.policy = config->hosts.defaults}))
        return NULL;
    if ((key->traits & NEEDS_RESPONSES) && policy->inspect != INSPECT_ALWAYS)
        return "has no effect on HTTPS tunnels that stay opaque; inspect = true makes sure that "
               "none does";
    if ((key->traits & GROUP_WIDE) && policy->unlimited)
        return "has no effect, since the host is unlimited";
    if (key->offset == offsetof(struct host_rule, policy.max_requests) &&
        policy->max_requests > config->max_requests)
        return "cannot be reached, since the top-level max_requests is lower";
    if (key->offset == offsetof(struct host_rule, policy.burst) && policy->interval == 0)
        return "has no effect without a rate";
    if (key->offset == offsetof(struct host_rule, policy.per) && !policy->interval &&
        !policy->quotas.at[0].starts)
        return "has no effect without a rate or a quota";
    if (key->offset == offsetof(struct host_rule, policy.shared) && !config->fleet.url)
        return "has no effect without fleet.url";
    return NULL;
}

/* Returns the keys that it has written a note on. */
static setting_mask print_notes(const struct config *config, const struct host_rule *rule,
                                const struct pattern *subject, setting_mask keys, FILE *out)
{
    struct host_rule actual = {.policy = rules_policy(config, subject)};
    setting_mask noted = 0;
    char text[PATTERN_TEXT_SIZE];
    FOR_EACH_SETTING (key, rule_settings) {
        setting_mask bit = setting_bit(rule_settings, key);
        const char *note = keys & bit ? caveat(config, key, rule, &actual) : NULL;
        if (!note)
            continue;
        fprintf(out, "# Note: for %s, %s %s.\n", pattern_format(subject, text), key->name, note);
        noted |= bit;
    }
    return noted;
}

static void print_title(const struct config *config, const char *subject, FILE *out)
{
    fprintf(out, "# The settings in effect%s%s, from ", *subject ? " for " : "", subject);
    if (config->path)
        print_string(NULL, &config->path, out);
    else
        fputs("no file", out);
    fputs(".\n", out);
}

void config_print(const struct config *config, FILE *out)
{
    print_title(config, "", out);
    FOR_EACH_SETTING (setting, file_settings)
        setting_print(setting, config, "", "\n", out);

    for (const struct host_rule *rule = config->hosts.list; rule; rule = rule->next) {
        setting_mask keys = rule->keys;
        struct pattern pattern;
        for (const void *cursor = NULL; pattern_set_next(rule->match, &cursor, &pattern);)
            keys &= ~print_notes(config, rule, &pattern, keys, out);
    }
}

static void print_route(const struct config *config, const struct authority *target, FILE *out)
{
    if (config->upstream.proxy)
        fprintf(out, "# It is reached %s.\n",
                config_parent_for(config, target, true) ? "through upstream.proxy" : "directly");
    struct access_question question = {.client_is_local = true, .target = target};
    const char *refusal = access_early_refusal(config, &question);
    if (refusal)
        fprintf(out, "# It cannot be reached: %s.\n", refusal);
}

void config_print_host(const struct config *config, const struct authority *target, FILE *out)
{
    char host[AUTHORITY_TEXT_SIZE];
    print_title(config, authority_host(target, host), out);
    struct pattern subject = pattern_of_authority(target);
    struct host_rule rule = {.policy = rules_policy(config, &subject)};
    FOR_EACH_SETTING (key, rule_settings)
        setting_print(key, &rule, "", "\n", out);
    print_route(config, target, out);
    print_notes(config, &rule, &subject, ~(setting_mask)0, out);
}
