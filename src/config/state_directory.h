/* Where a daemon keeps what outlasts it. */
#pragma once

#include "base/common.h"

#include <limits.h>
#include <sys/types.h>

/* Where the system unit's StateDirectory leads. */
#define SYSTEM_STATE_DIRECTORY "/var/lib/headgate"

/* The service's, else the user's. False if there is none. It may not exist yet. */
bool state_directory(char directory[PATH_MAX]);

/* Makes the directory and those above it. A failure shows when it is used. */
void make_directories(const char *directory);

/* Readers see the old content or the new, never a part. False and errno if it fails. */
bool file_replace(const char *path, const void *content, size_t size, mode_t mode);
