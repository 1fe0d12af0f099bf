#include "upstream/trust.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

static X509_STORE *load_roots(const char *ca_file)
{
    X509_STORE *roots = X509_STORE_new();
    bool loaded = roots && X509_STORE_set_default_paths(roots) &&
                  (!ca_file || X509_STORE_load_file(roots, ca_file)) &&
                  X509_STORE_set_flags(roots, X509_V_FLAG_PARTIAL_CHAIN);
    ERR_clear_error();
    if (loaded)
        return roots;
    X509_STORE_free(roots);
    return NULL;
}

X509_STORE *trust_roots(struct upstream *upstream)
{
    if (!upstream->roots)
        upstream->roots = load_roots(upstream->config->upstream.ca_file);
    return upstream->roots;
}

/* Resuming a session verifies nothing, so one from before a reload is not offered. */
static void drop_old_session(const SSL *tls, int step, int result UNUSED)
{
    const SSL_SESSION *session = SSL_get_session(tls);
    if (step != SSL_CB_HANDSHAKE_START || !session || !SSL_in_before(tls))
        return;
    const struct upstream *upstream = SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls));
    unsigned size = 0;
    const unsigned char *mark = SSL_SESSION_get0_id_context(session, &size);
    if (size != sizeof upstream->generation || memcmp(mark, &upstream->generation, size) != 0)
        SSL_set_session((SSL *)tls, NULL);
}

static CURLcode lend_roots(CURL *easy UNUSED, void *tls, void *context)
{
    struct upstream *upstream = context;
    if (!trust_roots(upstream))
        return CURLE_SSL_CACERT_BADFILE;
    SSL_CTX_set1_cert_store(tls, upstream->roots);
    SSL_CTX_set_session_id_context(tls, (const unsigned char *)&upstream->generation,
                                   sizeof upstream->generation);
    SSL_CTX_set_app_data(tls, upstream);
    SSL_CTX_set_info_callback(tls, drop_old_session);
    /* A stream retries a write from its own backlog, not from the same buffer. */
    SSL_CTX_set_mode(tls, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_ENABLE_PARTIAL_WRITE);
    return CURLE_OK;
}

/* libcurl takes one file, in place of the system's, and may parse it for each connection. */
void trust_set_up(struct upstream *upstream, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    /* Else 7.88 would keep the first roots that it was lent, and use them for a day. */
    curl_easy_setopt(easy, CURLOPT_CA_CACHE_TIMEOUT, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, lend_roots);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, upstream);
}

void trust_forget(struct upstream *upstream)
{
    X509_STORE_free(upstream->roots);
    upstream->roots = NULL;
}
