#include "inspect/bundle.h"

#include "config/text_file.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <string.h>

const char *bundle_system_roots(void)
{
    const char *chosen = getenv(X509_get_default_cert_file_env());
    return chosen && *chosen ? chosen : X509_get_default_cert_file();
}

static const char *append_file(const char *path, struct buffer *out)
{
    struct buffer text = {0};
    const char *problem = text_file_read(path, &text);
    if (!problem && !buffer_printf(out, "%s\n", buffer_data(&text)))
        problem = strerror(ENOMEM);
    buffer_free(&text);
    return problem;
}

/* In a directory, OpenSSL sees only the files that are named by a hash, and skips broken links. */
static const char *append_roots(const char *roots, struct buffer *out)
{
    DIR *directory = opendir(roots);
    if (!directory)
        return append_file(roots, out);
    for (const struct dirent *entry = NULL; (entry = readdir(directory));) {
        char path[PATH_MAX];
        if (fnmatch("????????.[0-9]*", entry->d_name, 0) == 0 &&
            snprintf(path, sizeof path, "%s/%s", roots, entry->d_name) < PATH_MAX)
            append_file(path, out);
    }
    closedir(directory);
    return NULL;
}

const char *bundle_write(const char *roots, const struct ca *ca, struct buffer *out)
{
    const char *problem = roots ? append_roots(roots, out) : NULL;
    return problem || ca_export(ca, false, out) ? problem : strerror(ENOMEM);
}
