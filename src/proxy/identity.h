/* Whose a request is and what it is for, as the hashes by which the dispatcher tells calls apart.
 */
#pragma once

#include "dispatch/call.h"
#include "http/request.h"

enum {
    IDENTITY_KEY_SIZE = 16
};

/* The key of credentials' hashes. It may be changed until the first request. */
extern unsigned char identity_key[IDENTITY_KEY_SIZE];

/* Sets the credential, the route and the size. */
void identity_read(const struct request_head *head, const struct fields *fields, const char *host,
                   struct ask *ask);
