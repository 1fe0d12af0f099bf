/* Reading a small text file whole, however its editor saved it. */
#pragma once

#include "base/buffer.h"

/*
 * Fills an empty buffer with a terminated string that has no byte order mark and whose lines end
 * in "\n" alone. Returns NULL, or a phrase that says what is wrong. The caller frees the buffer.
 */
const char *text_file_read(const char *path, struct buffer *text);
