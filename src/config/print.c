#include "config/print.h"

#include "config/rules.h"
#include "config/schema.h"

void config_print(const struct config *config, FILE *out)
{
    FOR_EACH_SETTING (setting, file_settings)
        setting_print(setting, config, "", "\n", out);
}

void config_print_host(const struct config *config, const struct authority *target, FILE *out)
{
    struct host_rule rule = {.policy = rules_policy(config, pattern_subject_of(target))};
    FOR_EACH_SETTING (key, rule_settings)
        setting_print(key, &rule, "", "\n", out);
}
