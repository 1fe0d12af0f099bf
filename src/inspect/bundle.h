/*
 * A set of root certificates, gathered from files and written as one. Only certificates are taken,
 * so a key that shares a file with one goes no further. They stay text: OpenSSL would need 50 ms to
 * parse the system's.
 */
#pragma once

#include "base/buffer.h"

struct bundle {
    struct root *roots; /* zeroed, it is empty */
};

/* Where the system keeps its roots, or NULL if it has none. */
const char *system_roots(void);
/* Those that OpenSSL's clients trust: SSL_CERT_FILE, else the system's. */
const char *default_roots(void);

/* From a file of PEM or a hashed folder. Returns NULL, or what is wrong. */
const char *bundle_add_path(struct bundle *bundle, const char *path);

/* These fail only for lack of memory. */
bool bundle_add_pem(struct bundle *bundle, const char *text);
bool bundle_add_der(struct bundle *bundle, const void *der, size_t size);
/* Appends them in the order of their adding. With `known`, it leaves out those that are in there
 * and those that OpenSSL cannot read. */
bool bundle_export(const struct bundle *bundle, const struct bundle *known, struct buffer *out);

void bundle_free(struct bundle *bundle);
