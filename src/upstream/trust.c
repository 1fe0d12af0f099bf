#include "upstream/trust.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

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

static CURLcode lend_roots(CURL *easy UNUSED, void *tls, void *context)
{
    struct upstream *upstream = context;
    if (!upstream->roots)
        upstream->roots = load_roots(upstream->config->upstream.ca_file);
    if (!upstream->roots)
        return CURLE_SSL_CACERT_BADFILE;
    SSL_CTX_set1_cert_store(tls, upstream->roots);
    /* A stream retries a write from its own backlog, not from the same buffer. */
    SSL_CTX_set_mode(tls, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_ENABLE_PARTIAL_WRITE);
    return CURLE_OK;
}

/* libcurl takes one file, in place of the system's, and may parse it for each connection. */
void trust_set_up(struct upstream *upstream, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, lend_roots);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, upstream);
}

void trust_forget(struct upstream *upstream)
{
    X509_STORE_free(upstream->roots);
    upstream->roots = NULL;
}
