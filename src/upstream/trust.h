/* The certificates that origins are verified against: the system's and upstream.ca_file's. */
#pragma once

#include "upstream/private.h"

/* NULL if they cannot be loaded. */
X509_STORE *trust_roots(struct upstream *upstream);
/* Keeps libcurl from loading roots of its own. */
void trust_set_up(CURL *easy);
/* For the length of each handshake, so that no connection keeps roots that a reload has replaced.
 */
void trust_lend(struct upstream *upstream, SSL *tls);
void trust_take_back(SSL *tls);
/* The next TLS connection loads them again. */
void trust_forget(struct upstream *upstream);
