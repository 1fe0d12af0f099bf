/* The variables that `run` and `env` find, and the changes that they make to them. */
#pragma once

#include "config/config.h"

/* NULL if it is unset or empty. */
const char *variable_value(const char *name);
/* Lower case wins, as in curl. */
const char *variable_in_either_case(const char *lower, const char *upper);

/* Copies the parent proxy that this process's environment names, and the exceptions to it. */
void environment_read_parent(struct config_overrides *overrides);

/* Zeroed, there are none. A later change to a variable replaces an earlier one. */
struct changes {
    char *entries; /* an envz vector; an entry without a value removes its variable */
    size_t size;
    bool lacked_memory;
};

void changes_set(struct changes *changes, const char *name, const char *value);
/* To the value that this process has, after `separator` if there is one. */
void changes_append(struct changes *changes, const char *name, char separator, const char *format,
                    ...) PRINTF_LIKE(4);
/* Sets the proxy variables; NULL removes them. */
void changes_set_proxy(struct changes *changes, const char *http, const char *https,
                       const char *exceptions);
void changes_free(struct changes *changes);

/* This process's environment with the changes, for execve: an array to free, or NULL. */
char **environment_with(const struct changes *changes);
