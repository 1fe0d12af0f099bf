/* Root certificates with the inspection CA added, for a client to trust. */
#pragma once

#include "inspect/ca.h"

/* The file of the roots that OpenSSL's clients trust here: SSL_CERT_FILE, else the system's. */
const char *bundle_system_roots(void);

/* Appends `roots`, which is a file, a directory or NULL, and then the CA. Returns NULL, or what is
 * wrong. */
const char *bundle_write(const char *roots, const struct ca *ca, struct buffer *out);
