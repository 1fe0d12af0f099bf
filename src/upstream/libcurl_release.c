#include "upstream/libcurl_release.h"

#include <curl/curl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

const char *libcurl_unfitness(void)
{
    static char reason[256];
    /* A build with several TLS libraries is told which one to use. */
    curl_global_sslset(CURLSSLBACKEND_OPENSSL, NULL, NULL);
    const curl_version_info_data *found = curl_version_info(CURLVERSION_NOW);
    const char *tls = found->ssl_version ? found->ssl_version : "no TLS library";
    const char *openssl = OpenSSL_version(OPENSSL_VERSION_STRING);

    if (found->version_num < CURL_VERSION_BITS(7, 88, 1))
        snprintf(reason, sizeof reason, "libcurl %s is too old: 7.88.1 or later is needed",
                 found->version);
    else if (!strstr(tls, openssl) || !(strstr(tls, "OpenSSL/") || strstr(tls, "quictls/")))
        snprintf(reason, sizeof reason,
                 "libcurl %s is built on %s, and could verify no certificate: it must use the same "
                 "OpenSSL as headgate, %s",
                 found->version, tls, openssl);
    else
        return NULL;
    return reason;
}
