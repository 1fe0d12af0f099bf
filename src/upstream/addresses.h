/* What a name stands for. */
#pragma once

#include "base/authority.h"

enum {
    MOST_ADDRESSES = 16
};

struct addresses {
    unsigned count;
    struct address list[MOST_ADDRESSES]; /* the preferred first */
};

void addresses_add(struct addresses *addresses, const struct sockaddr *from);

/* Whether no look-up is needed, as for an address or localhost (RFC 6761), and if so the result. */
bool addresses_implied(const struct authority *authority, struct addresses *addresses);
