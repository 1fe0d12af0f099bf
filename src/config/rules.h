/* The `hosts` setting: rules, and how they merge into one policy for a host. */
#pragma once

#include "config/pattern_set.h"
#include "config/setting.h"

struct host_rule {
    struct pattern_set *match;
    struct host_policy policy;
    setting_mask keys; /* those of rule_settings that it sets */
    struct place place;
    struct host_rule *prev, *next;
};

extern const struct setting rule_settings[]; /* of struct host_rule */
extern const struct setting_type rules_type;

/* Once the file is read: applies the flags, and indexes the rules by pattern. */
bool rules_finish(const struct reading *reading);

/* For the hosts that match `subject` and no pattern that is more specific. */
struct host_policy rules_policy(const struct config *config, const struct pattern *subject);
