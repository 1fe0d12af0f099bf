/* The `access.password_file` setting: users and their hashes, as htpasswd writes them. */
#pragma once

#include "config/setting.h"

extern const struct setting_type password_file_type;
