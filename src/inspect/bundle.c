#include "inspect/bundle.h"

#include "config/text_file.h"

#include <errno.h>
#include <openssl/x509.h>
#include <string.h>

const char *bundle_system_roots(void)
{
    const char *chosen = getenv(X509_get_default_cert_file_env());
    return chosen && *chosen ? chosen : X509_get_default_cert_file();
}

const char *bundle_write(const char *roots, const struct ca *ca, struct buffer *out)
{
    struct buffer text = {0};
    const char *problem = roots ? text_file_read(roots, &text) : NULL;
    if (!problem && ((roots && !buffer_printf(out, "%s\n", buffer_data(&text))) ||
                     ca_export(ca, false, out) < 0))
        problem = strerror(ENOMEM);
    buffer_free(&text);
    return problem;
}
