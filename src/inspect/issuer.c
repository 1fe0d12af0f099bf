#include "inspect/issuer.h"

#include <assert.h>
#include <pthread.h>

enum {
    LEAF_LIFETIME = 7 * 24 * 3600,
    RENEWED_AFTER = LEAF_LIFETIME / 2,
};

struct issuer {
    struct ca ca;
    time_t ca_expiry;
    EVP_PKEY *leaf_key;
    gnutls_privkey_t leaf_signer;

    pthread_mutex_t lock; /* covers the cache, and the use of the CA */
    struct leaf *leaves;  /* least recently used first */
};

struct issuer *issuer_new(void)
{
    struct issuer *issuer = malloc(sizeof *issuer);
    if (issuer)
        *issuer = (struct issuer){.lock = PTHREAD_MUTEX_INITIALIZER};
    return issuer;
}

static void forget_keys(struct issuer *issuer)
{
    gnutls_privkey_deinit(issuer->leaf_signer);
    EVP_PKEY_free(issuer->leaf_key);
    issuer->leaf_signer = NULL;
    issuer->leaf_key = NULL;
    ca_free(&issuer->ca);
}

bool issuer_set_ca(struct issuer *issuer, struct ca *ca)
{
    issuer->ca = *ca;
    issuer->ca_expiry = ca_expiry(ca);
    unsigned char *der = NULL;
    int size = (issuer->leaf_key = key_generate()) ? i2d_PrivateKey(issuer->leaf_key, &der) : 0;
    bool is_ready =
        size > 0 && gnutls_privkey_init(&issuer->leaf_signer) == 0 &&
        gnutls_privkey_import_x509_raw(issuer->leaf_signer, &(gnutls_datum_t){der, (unsigned)size},
                                       GNUTLS_X509_FMT_DER, NULL, 0) == 0;
    OPENSSL_free(der);
    if (is_ready)
        return true;
    forget_keys(issuer);
    return false;
}

const struct ca *issuer_ca(const struct issuer *issuer)
{
    return issuer->ca.certificate ? &issuer->ca : NULL;
}

void leaf_release(struct leaf *leaf)
{
    if (!leaf || --leaf->references > 0)
        return;
    gnutls_pcert_deinit(&leaf->certificate);
    free(leaf);
}

static void evict(struct issuer *issuer, struct leaf *leaf)
{
    assert(leaf != issuer->leaves || !leaf->hh.prev);
    HASH_DEL(issuer->leaves, leaf);
    leaf_release(leaf);
}

void issuer_free(struct issuer *issuer)
{
    struct leaf *leaf = NULL;
    struct leaf *next = NULL;
    HASH_ITER (hh, issuer->leaves, leaf, next)
        evict(issuer, leaf);
    forget_keys(issuer);
    pthread_mutex_destroy(&issuer->lock);
    free(issuer);
}

static struct leaf *make_leaf(struct issuer *issuer, const struct authority *subject, time_t now)
{
    size_t name_size = strlen(subject->name) + 1;
    struct leaf *leaf = calloc(1, sizeof *leaf + name_size);
    X509 *certificate = ca_issue(&issuer->ca, subject, issuer->leaf_key, now,
                                 MIN(now + LEAF_LIFETIME, issuer->ca_expiry));
    unsigned char *der = NULL;
    int size = certificate ? i2d_X509(certificate, &der) : 0;
    bool is_made =
        leaf && size > 0 &&
        gnutls_pcert_import_x509_raw(&leaf->certificate, &(gnutls_datum_t){der, (unsigned)size},
                                     GNUTLS_X509_FMT_DER, 0) >= 0;
    X509_free(certificate);
    OPENSSL_free(der);
    if (!is_made) {
        free(leaf);
        return NULL;
    }
    leaf->key = issuer->leaf_signer;
    leaf->references = 1;
    leaf->made = now;
    memcpy(leaf->name, subject->name, name_size);
    return leaf;
}

/* Takes it out of the cache, with the cache's reference. */
static struct leaf *take_fresh(struct issuer *issuer, const char *name, time_t now)
{
    struct leaf *leaf = NULL;
    HASH_FIND_STR(issuer->leaves, name, leaf);
    if (!leaf)
        return NULL;
    HASH_DEL(issuer->leaves, leaf);
    /* The clock may also have been set back. */
    if (now >= leaf->made && now < leaf->made + RENEWED_AFTER)
        return leaf;
    leaf_release(leaf);
    return NULL;
}

static void keep(struct issuer *issuer, struct leaf *leaf)
{
    if (HASH_COUNT(issuer->leaves) == MOST_LEAVES)
        evict(issuer, issuer->leaves);
    HASH_ADD_STR(issuer->leaves, name, leaf);
    leaf->references += leaf->hh.tbl != NULL;
}

struct leaf *issuer_leaf(struct issuer *issuer, const struct authority *subject, time_t now,
                         struct fault *fault)
{
    if (now >= issuer->ca_expiry) {
        fault_set(fault, OUTCOME_TLS_FAILED,
                  "the inspection CA has expired; restart the proxy to be told how to replace it");
        return NULL;
    }
    pthread_mutex_lock(&issuer->lock);
    struct leaf *leaf = take_fresh(issuer, subject->name, now);
    if (!leaf)
        leaf = make_leaf(issuer, subject, now);
    if (leaf)
        keep(issuer, leaf);
    pthread_mutex_unlock(&issuer->lock);
    if (!leaf)
        *fault = fault_no_memory;
    return leaf;
}
