/*
 * The daemon's CA on disk. ca.key holds the key and the certificate, for its owner only; being one
 * file, it is never half there. ca.crt is a copy of the certificate that anyone may read.
 */
#pragma once

#include "config/config.h"
#include "inspect/ca.h"

#include <limits.h>

/* inspect.ca_dir, else the service's state directory, else the user's. False if there is none. */
bool ca_store_directory(const struct config *config, char directory[PATH_MAX],
                        struct config_error *error);

bool ca_store_exists(const char *directory);

/* Loads the CA, making one only if the directory has no trace of one. Unless it `needs_key`,
 * someone who may not read the key gets the certificate alone. */
bool ca_store_open(const char *directory, bool needs_key, struct ca *ca,
                   struct config_error *error);
