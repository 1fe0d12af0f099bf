/*
 * What a response field's name says of limits. Providers combine the same few words with their own
 * prefixes and in their own order, so a name is read word by word.
 */
#pragma once

#include "dispatch/answer.h"
#include "http/fields.h"

struct limit_name {
    enum limit_role {
        ROLE_NONE,
        ROLE_SIZE,
        ROLE_LEFT,
        ROLE_USED,
        ROLE_RESET,
        ROLE_RESET_AFTER,
        ROLE_PERIOD,
        ROLE_WAIT,
        ROLE_BUCKET,
        ROLE_SCOPE,
        ROLE_GLOBAL,
        ROLE_POLICY,
    } role;
    uint32_t quota; /* a hash of the other words, which the fields of one quota have in common */
    enum unit unit;
    bool names_unit;
    nanos period;    /* as in "-minute"; 0 if it names none */
    nanos time_unit; /* of its value */
};

/* Most fields are dismissed at a glance. */
struct limit_name limit_name_read(const struct field *field);
