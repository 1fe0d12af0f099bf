/* The certificates that origins are verified against: the system's and upstream.ca_file's. */
#pragma once

#include "upstream/private.h"

/* NULL if they cannot be loaded. */
X509_STORE *trust_roots(struct upstream *upstream);
void trust_set_up(struct upstream *upstream, CURL *easy);
/* The next TLS connection loads them again. */
void trust_forget(struct upstream *upstream);
