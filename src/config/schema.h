/* Every key of the configuration file. */
#pragma once

#include "config/setting.h"

extern const struct setting file_settings[];     /* of struct config */
extern const struct setting listener_settings[]; /* of struct listener_config */
extern const struct setting rule_settings[];     /* of struct host_rule */
