/* The proxy variables: those that `run` finds, and those that it gives its command. */
#pragma once

#include "config/config.h"

/* Copies the parent proxy that this process's environment names, and the exceptions to it. */
void environment_read_parent(struct config_overrides *overrides);

struct variable {
    const char *name;  /* NULL ends a list */
    const char *value; /* NULL removes the variable */
};

/* This process's environment with these changes, for execve: one block to free, or NULL. */
char **environment_with(const struct variable *changes);
