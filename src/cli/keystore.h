/* The trusted certificates in Java's key stores. */
#pragma once

#include "inspect/bundle.h"

/* From a store in JKS or PKCS #12. False if there is none that can be read. */
bool keystore_read(const char *path, const char *password, struct bundle *bundle);

/* As JKS, which every Java reads and which is written without parsing a certificate. */
bool keystore_write(const struct bundle *bundle, const char *password, struct buffer *store);
