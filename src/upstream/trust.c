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
static void drop_old_session(const unsigned *generation, SSL *tls)
{
    const SSL_SESSION *session = SSL_get_session(tls);
    unsigned size = 0;
    const unsigned char *mark = session ? SSL_SESSION_get0_id_context(session, &size) : NULL;
    if (session && (size != sizeof *generation || memcmp(mark, generation, size) != 0))
        SSL_set_session(tls, NULL);
    SSL_set_session_id_context(tls, (const unsigned char *)generation, sizeof *generation);
}

void trust_lend(struct upstream *upstream, SSL *tls)
{
    if (SSL_in_before(tls))
        drop_old_session(&upstream->config->generation, tls);
    SSL_set1_verify_cert_store(tls, trust_roots(upstream));
}

void trust_take_back(SSL *tls)
{
    SSL_set1_verify_cert_store(tls, NULL);
}

/*
 * libcurl takes one file, in place of the system's, and may parse it for each connection. Given
 * none, 8.21 and builds with a fallback take their default. So it is given the least that it
 * accepts: a revocation list that is empty, unsigned and never consulted.
 */
void trust_set_up(CURL *easy)
{
    static char nothing[] = "-----BEGIN X509 CRL-----\n"
                            "MCQwGDAFBgMrZXAwABcNNzAwMTAxMDAwMDAwWjAFBgMrZXADAQA=\n"
                            "-----END X509 CRL-----\n";
    struct curl_blob blob = {nothing, sizeof nothing - 1, CURL_BLOB_NOCOPY};
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, NULL);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO_BLOB, &blob);
}

void trust_forget(struct upstream *upstream)
{
    X509_STORE_free(upstream->roots);
    upstream->roots = NULL;
}
