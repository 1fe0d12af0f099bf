#include "inspect/issuer.h"

#include "base/memo.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAF_LIFETIME = 7 * 24 * 3600,
    RENEWED_AFTER = LEAF_LIFETIME / 2,
};

struct leaf {
    X509 *certificate;
    time_t made;
};

struct issuer {
    bool is_given_to_all;
    atomic_bool has_ca; /* set after the next three */
    struct ca ca;
    time_t ca_expiry;
    char mark[MARK_SIZE];

    pthread_mutex_t lock; /* covers the rest, and the use of the CA */
    EVP_PKEY *leaf_key;   /* all leaves share it */
    SSL_CTX *context;
    struct memo leaves;
};

static void release_leaf(const void *leaf)
{
    X509_free(((const struct leaf *)leaf)->certificate);
}

struct issuer *issuer_new(bool is_given_to_all)
{
    struct issuer *issuer = malloc(sizeof *issuer);
    if (!issuer)
        return NULL;
    *issuer = (struct issuer){.is_given_to_all = is_given_to_all,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .leaves = MEMO_INITIALIZER(struct leaf, MOST_LEAVES)};
    issuer->leaves.release = release_leaf;
    return issuer;
}

void issuer_free(struct issuer *issuer)
{
    memo_clear(&issuer->leaves);
    SSL_CTX_free(issuer->context);
    EVP_PKEY_free(issuer->leaf_key);
    ca_free(&issuer->ca);
    pthread_mutex_destroy(&issuer->lock);
    free(issuer);
}

void issuer_set_ca(struct issuer *issuer, struct ca *ca)
{
    issuer->ca = *ca;
    issuer->ca_expiry = ca_expiry(ca);
    ca_mark(ca, issuer->mark);
    issuer->has_ca = true;
}

const struct ca *issuer_ca(const struct issuer *issuer)
{
    return issuer->has_ca ? &issuer->ca : NULL;
}

bool issuer_can_issue(const struct issuer *issuer, time_t now, struct fault *fault)
{
    return (issuer->has_ca && now < issuer->ca_expiry) ||
           fault_set(
               fault, OUTCOME_TLS_FAILED,
               "the inspection CA has expired; restart the proxy to be told how to replace it");
}

bool issuer_is_trusted(const struct issuer *issuer, const char *mark)
{
    return issuer->is_given_to_all || strcmp(mark, issuer->mark) == 0;
}

static int choose_protocol(SSL *session UNUSED, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_size, void *unused UNUSED)
{
    static const unsigned char spoken[] = "\2h2\10http/1.1\10http/1.0";
    int found = SSL_select_next_proto((unsigned char **)chosen, length, spoken, sizeof spoken - 1,
                                      offered, offered_size);
    return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

/* Not before the first session, since many runs have none. */
static bool prepare(struct issuer *issuer)
{
    if (!issuer->leaf_key)
        issuer->leaf_key = key_generate();
    if (issuer->context || !issuer->leaf_key)
        return issuer->leaf_key != NULL;
    SSL_CTX *context = issuer->context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return false;
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    /* The cheapest first. Tickets would cost every handshake, and few programs come back. */
    SSL_CTX_set_ciphersuites(
        context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    /* A client that begins with P-384 is asked again, which is cheaper than going along. */
    SSL_CTX_set1_groups_list(context, "X25519:P-256");
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return true;
}

SSL *issuer_session(struct issuer *issuer, const struct authority *subject, time_t now)
{
    pthread_mutex_lock(&issuer->lock);
    struct leaf leaf;
    /* The clock may also have been set back. */
    bool is_fresh = memo_read(&issuer->leaves, subject->name, &leaf) && now >= leaf.made &&
                    now < leaf.made + RENEWED_AFTER;
    if (!is_fresh) {
        time_t expiry = MIN(now + LEAF_LIFETIME, issuer->ca_expiry);
        leaf = (struct leaf){.made = now};
        if (prepare(issuer))
            leaf.certificate = ca_issue(&issuer->ca, subject, issuer->leaf_key, now, expiry);
    }
    SSL *session = leaf.certificate ? SSL_new(issuer->context) : NULL;
    if (session && !SSL_use_cert_and_key(session, leaf.certificate, issuer->leaf_key, NULL, 1)) {
        SSL_free(session);
        session = NULL;
    }
    if (!is_fresh && leaf.certificate)
        memo_write(&issuer->leaves, subject->name, &leaf);
    pthread_mutex_unlock(&issuer->lock);
    if (session)
        SSL_set_accept_state(session);
    return session;
}
