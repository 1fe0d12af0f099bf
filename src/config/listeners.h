/* The `listen` setting. */
#pragma once

#include "config/setting.h"

extern const struct setting listener_settings[]; /* of struct listener_config */

/* The field of listeners_type is the whole config. */
extern const struct setting_type listeners_type;

/* Once the file is read: applies --listen or the default, and checks against the access rules. */
bool listeners_finish(const struct reading *reading);
