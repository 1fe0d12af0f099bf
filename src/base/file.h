/* Small files that are read and written whole, and the directories for them. */
#pragma once

#include "base/buffer.h"

#include <limits.h>
#include <sys/types.h>

/* Where the system unit's StateDirectory leads. */
#define SYSTEM_STATE_DIRECTORY "/var/lib/headgate"

/* Fills an empty buffer, which the caller frees, with the content and a NUL. Returns NULL, or a
 * phrase that says what is wrong. */
const char *file_read(const char *path, struct buffer *content);
/* The same for text, however it was saved: no byte order mark, and lines that end in "\n" alone. */
const char *text_file_read(const char *path, struct buffer *text);

/* Readers see the old content or the new, never a part. False and errno if it fails. */
bool file_replace(const char *path, const void *content, size_t size, mode_t mode);

/* Where a daemon keeps what outlasts it: the service's, else the user's. False if there is none.
 * It may not exist yet. */
bool state_directory(char directory[PATH_MAX]);

/* Makes the directory and those above it. False and errno if it fails. */
bool make_directories(const char *directory);

/* Whether it is the user's, no link, and has none of these permissions. If not, errno says why. */
bool directory_is_kept_by(const char *path, uid_t user, mode_t forbidden);
