#include "upstream/libcurl_eof.h"

#include "base/common.h"

#include <openssl/ssl.h>

static long report_eof(BIO *input, int operation, const char *data UNUSED, size_t size UNUSED,
                       int command, long argument UNUSED, int result, size_t *done UNUSED)
{
    if (operation == (BIO_CB_READ | BIO_CB_RETURN) && result == 0)
        BIO_set_flags(input, BIO_FLAGS_IN_EOF);
    if (operation == (BIO_CB_CTRL | BIO_CB_RETURN) && command == BIO_CTRL_EOF &&
        BIO_test_flags(input, BIO_FLAGS_IN_EOF))
        return 1;
    return result;
}

void libcurl_accept_bare_eof(SSL *tls)
{
    SSL_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
    BIO_set_callback_ex(SSL_get_rbio(tls), report_eof);
}
