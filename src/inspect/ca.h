/* The certificate authority of inspection, and the certificates that it signs. */
#pragma once

#include "base/authority.h"
#include "base/buffer.h"

#include <openssl/x509.h>

struct ca {
    X509 *certificate;
    EVP_PKEY *key;
};

/* After any of these, ca_free may be called. Those that give false or NULL lack memory. */

EVP_PKEY *key_generate(void);

bool ca_generate(struct ca *ca, time_t now);
/* From PEM that holds the certificate and, if `with_key`, the key that belongs to it. Returns NULL,
 * or what is wrong. */
const char *ca_import(struct ca *ca, const char *pem, bool with_key);
bool ca_export(const struct ca *ca, bool with_key, struct buffer *pem);
void ca_free(struct ca *ca);

time_t ca_expiry(const struct ca *ca);

/* A server certificate for the name or address. */
X509 *ca_issue(const struct ca *ca, const struct authority *subject, EVP_PKEY *key, time_t now,
               time_t expiry);

/*
 * The mark by which a client shows that it was given the CA. It is the user name in the proxy's
 * URL, or follows the real one after a plus sign. It is no secret, and grants nothing.
 */
enum {
    MARK_SIZE = sizeof "ca-01234567"
};

/* It names this CA, so a shell that was set up for a former one is not taken to trust it. */
const char *ca_mark(const struct ca *ca, char mark[MARK_SIZE]);

/* Where the mark begins in a user name of this length; `length` if it has none. */
size_t mark_find(const char *user, size_t length);
