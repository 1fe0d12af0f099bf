/* The values of `rate` and `quota`: so many calls in a period. */
#pragma once

#include "config/setting.h"

/* For a rate, the field is the interval between starts, and the setting's range is its range. */
extern const struct setting_type rate_type, quotas_type;
