/* Basic credentials (RFC 7617), as a client sends those in its proxy URL. */
#pragma once

#include "http/fields.h"
#include "inspect/ca.h"

enum {
    LONGEST_CREDENTIALS = 1024, /* in base64 */
};

struct credentials {
    char mark[MARK_SIZE];           /* empty if the user name has none */
    char user[LONGEST_CREDENTIALS]; /* without that; the password follows its terminator */
};

/* False, and they are empty, if `field` is NULL or holds none. */
bool credentials_read(const struct field *field, struct credentials *credentials);
const char *credentials_password(const struct credentials *credentials);
void credentials_wipe(struct credentials *credentials);
