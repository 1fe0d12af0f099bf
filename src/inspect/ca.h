/* The certificate authority of inspection, and the certificates that it signs. */
#pragma once

#include "base/authority.h"
#include "base/buffer.h"

#include <gnutls/x509.h>

struct ca {
    gnutls_x509_crt_t certificate;
    gnutls_x509_privkey_t key;
};

/* Those that return int give 0 or a GnuTLS error. After any of them, ca_free may be called. */

int key_generate(gnutls_x509_privkey_t *key);

int ca_generate(struct ca *ca, time_t now);
/* From PEM that holds the certificate and, if `with_key`, the key that belongs to it. */
int ca_import(struct ca *ca, char *pem, bool with_key);
int ca_export(const struct ca *ca, bool with_key, struct buffer *pem);
void ca_free(struct ca *ca);

time_t ca_expiry(const struct ca *ca);

/* A server certificate for the name or address. The caller frees it, also after an error. */
int ca_issue(const struct ca *ca, const struct authority *subject, gnutls_x509_privkey_t key,
             time_t now, time_t expiry, gnutls_x509_crt_t *leaf);
