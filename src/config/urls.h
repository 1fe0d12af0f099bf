/* The settings that are URLs. They may hold passwords, so no message quotes them. */
#pragma once

#include "config/setting.h"

extern const struct setting_type parent_url_type, fleet_url_type;

/* Once the file is read: takes the environment's parent if the file names none. */
bool parent_finish(const struct reading *reading);
