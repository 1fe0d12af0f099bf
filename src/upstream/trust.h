/* The certificates that origins are verified against: the system's and upstream.ca_file's. */
#pragma once

#include "upstream/private.h"

/* NULL if they cannot be loaded. */
X509_STORE *trust_roots(struct upstream *upstream);
/* Keeps libcurl from loading roots of its own. */
void trust_set_up(CURL *easy);
/* For each TLS connection, to a parent too. False if the roots cannot be loaded. */
bool trust_lend(struct upstream *upstream, SSL_CTX *tls);
/* Resuming a session verifies nothing, so one from before a reload is not offered. */
void trust_drop_old_session(const struct upstream *upstream, SSL *tls);
/* The next TLS connection loads them again. */
void trust_forget(struct upstream *upstream);
