/*
 * The mark by which a client shows that it was given the CA. It is the user name in the proxy's
 * URL, or follows the real one after a plus sign. It is no secret, and grants nothing.
 */
#pragma once

#include "inspect/ca.h"

enum {
    MARK_SIZE = sizeof "ca-01234567"
};

/* It names this CA, so a shell that was set up for a former one is not taken to trust it. */
const char *ca_mark(const struct ca *ca, char mark[MARK_SIZE]);

/* Where the mark begins in a user name of this length; `length` if it has none. */
size_t mark_find(const char *user, size_t length);
