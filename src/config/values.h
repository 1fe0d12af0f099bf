/* The types of value that settings have. */
#pragma once

#include "config/pattern_set.h"
#include "config/setting.h"

/* For the settings' ranges. */
#define MILLION 1e6
#define HOUR 3600.0
#define DAY (24 * HOUR)
#define YEAR (365 * DAY)
#define INSTANT 0.001

extern const struct setting_type boolean_type, whole_type, seconds_type, quota_owner_type,
    tunnel_count_type, inspection_type, group_name_type, path_type, log_path_type, socket_path_type,
    ca_file_type;

/* Sets of patterns: for hosts, for hosts with any port, and for addresses alone. */
extern const struct setting_type hosts_type, destinations_type, clients_type;

/* In rates.c. For a rate, the field is the interval between starts, and so is the setting's range.
 */
extern const struct setting_type rate_type, quotas_type;

/* In passwords.c. */
extern const struct setting_type password_file_type;

void print_string(const struct setting *setting, const void *field, FILE *out);
