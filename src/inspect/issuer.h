/* Gives every worker the certificates of inspected hosts, from one cache of bounded size. */
#pragma once

#include "base/outcome.h"
#include "inspect/ca.h"

#include <gnutls/abstract.h>
#include <stdatomic.h>
#include <uthash.h>

enum {
    MOST_LEAVES = 2048
};

struct leaf {
    gnutls_pcert_st certificate;
    gnutls_privkey_t key; /* the issuer's, which all leaves share */
    atomic_uint references;
    atomic_bool was_accepted; /* by some client */
    time_t made;
    UT_hash_handle hh;
    char name[];
};

struct issuer;

/* It has no CA at first. */
struct issuer *issuer_new(void);
/* Every leaf must have been released. */
void issuer_free(struct issuer *issuer);

/* These two are for the main thread. The CA is set once, before any worker asks for a leaf, and
 * is taken over even on failure, which is for lack of memory. */
bool issuer_set_ca(struct issuer *issuer, struct ca *ca);
/* NULL until then. */
const struct ca *issuer_ca(const struct issuer *issuer);

/* One reference to a certificate with days left to run, or NULL and the fault. */
struct leaf *issuer_leaf(struct issuer *issuer, const struct authority *subject, time_t now,
                         struct fault *fault);
void leaf_release(struct leaf *leaf);
