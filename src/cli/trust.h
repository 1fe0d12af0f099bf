/* The variables that make a command under `run` trust the inspection CA beside its own roots. */
#pragma once

#include "cli/environment.h"
#include "inspect/ca.h"

enum {
    TRUST_VARIABLES = 10
};

struct trust_paths {
    char of[TRUST_VARIABLES][sizeof "/proc/2147483647/fd/2147483647"];
};

/* Fills in the variables, whose values lie in `paths`, and returns an exit status. The bundles are
 * files in this process's memory, and go with it. */
int trust_prepare(const struct ca *ca, struct variable variables[TRUST_VARIABLES],
                  struct trust_paths *paths);
