/* Gives every worker the certificates of inspected hosts, from one cache of bounded size. */
#pragma once

#include "base/outcome.h"
#include "inspect/ca.h"

#include <openssl/ssl.h>

enum {
    MOST_LEAVES = 2048
};

struct issuer;

/* It has no CA at first. `is_given_to_all` says that every client is given the one it gets. */
struct issuer *issuer_new(bool is_given_to_all);
void issuer_free(struct issuer *issuer);

/* For the main thread, once. The CA is taken over. */
void issuer_set_ca(struct issuer *issuer, struct ca *ca);
/* NULL until then. */
const struct ca *issuer_ca(const struct issuer *issuer);

/* Whether it has a CA that has not expired; if not, says why. */
bool issuer_can_issue(const struct issuer *issuer, time_t now, struct fault *fault);
/* If it can: whether a client that shows this mark, or "", was given that CA. */
bool issuer_is_trusted(const struct issuer *issuer, const char *mark);

/* If it can: the server's side of a TLS session, with a certificate that has days left to run. It
 * offers HTTP/2 and HTTP/1.1. NULL for lack of memory. */
SSL *issuer_session(struct issuer *issuer, const struct authority *subject, time_t now);
