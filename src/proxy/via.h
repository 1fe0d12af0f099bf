/* This process's entry in Via. Its name is random, so that a loop shows and a chain does not. */
#pragma once

#include "http/fields.h"

/* For a message that arrived in that version of HTTP. */
const char *via_entry(bool is_http_1_0);

bool via_shows_loop(const struct fields *fields);
