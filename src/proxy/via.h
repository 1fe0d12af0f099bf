/* This process's entry in Via. Its name is random, so that a loop shows and a chain does not. */
#pragma once

#include "http/fields.h"

/* For a message that arrived in that version of HTTP. */
const char *via_entry(bool is_http_1_0);

/*
 * For the CONNECT to a parent, which must carry the earlier hops too if a ring of several proxies
 * is to show. The result may be in `storage`, an empty buffer that the caller frees.
 */
const char *via_chain(const struct fields *received, bool is_http_1_0, struct buffer *storage);

bool via_shows_loop(const struct fields *fields);
