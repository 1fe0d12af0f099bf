/* The effective settings in the file's own syntax, with passwords masked. */
#pragma once

#include "config/config.h"

#include <stdio.h>

/* Both end with a comment for each setting that is valid but may not do what its writer expects. */
void config_print(const struct config *config, FILE *out);
void config_print_host(const struct config *config, const struct authority *target, FILE *out);
