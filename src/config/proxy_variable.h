/*
 * http_proxy, no_proxy and their kin, as people, desktops and other tools write them. They have no
 * standard, so whatever has one plain meaning is accepted; the settings file is stricter.
 */
#pragma once

#include "base/common.h"

enum {
    PROXY_VARIABLE_SIZE = 8192 /* some logins are long tokens */
};

struct proxy_variable {
    char scheme[PROXY_VARIABLE_SIZE];
    char login[3 * PROXY_VARIABLE_SIZE]; /* "user:password" as a URL has it, or empty */
    char authority[PROXY_VARIABLE_SIZE]; /* empty if the variable names no proxy */
};

/* The proxy for "http" or "https". False if the value is too long. The parts are not checked. */
bool proxy_variable_parse(const char *value, const char *target_scheme,
                          struct proxy_variable *parts);

/* Takes the next entry off a no_proxy list, respelt as a host pattern. False at the end. */
bool no_proxy_next(const char **list, char entry[PROXY_VARIABLE_SIZE]);
