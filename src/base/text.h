/* Makes others' bytes safe to show. */
#pragma once

#include "base/common.h"

/* Enough room to escape `length` bytes whole. */
#define ESCAPED_SIZE(length) (4 * (length) + 1)

/*
 * Copies text, writing \xNN for each byte of invalid UTF-8 and of a character that controls a
 * terminal, ends a line or reorders one. The result is valid UTF-8 and terminated; what does not
 * fit in `room` is left off at a character's end. Returns the result's length.
 */
size_t text_escape(char *into, size_t room, const char *text, size_t length);
