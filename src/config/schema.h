/* The keys of the configuration file. Those of listeners and rules are with their readers. */
#pragma once

#include "config/setting.h"

extern const struct setting file_settings[]; /* of struct config */
