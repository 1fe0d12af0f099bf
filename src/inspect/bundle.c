#include "inspect/bundle.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <unistd.h>
#include <uthash.h>

enum {
    HASHED_END = 72
};

struct root {
    UT_hash_handle hh;
    size_t length;
    char pem[];
};

const char *system_roots(void)
{
    const char *places[] = {
        X509_get_default_cert_file(),
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Arch, Alpine */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    };
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (access(places[i], R_OK) == 0)
            return places[i];
    return NULL;
}

const char *default_roots(void)
{
    const char *chosen = getenv(X509_get_default_cert_file_env());
    return chosen && *chosen ? chosen : system_roots();
}

/* A certificate ends with its signature, which is all that the hash needs. */
static unsigned hash_of(const char *pem, size_t length)
{
    size_t end = MIN(length, (size_t)HASHED_END);
    unsigned hash = 0;
    HASH_VALUE(pem + length - end, end, hash);
    return hash;
}

static bool has(const struct bundle *bundle, const char *pem, size_t length)
{
    struct root *root = NULL;
    unsigned hash = hash_of(pem, length);
    HASH_FIND_BYHASHVALUE(hh, bundle->roots, pem, length, hash, root);
    return root != NULL;
}

static bool add(struct bundle *bundle, const char *pem, size_t length)
{
    if (has(bundle, pem, length))
        return true;
    struct root *root = malloc(sizeof *root + length);
    if (!root)
        return false;
    root->length = length;
    memcpy(root->pem, pem, length);
    unsigned hash = hash_of(pem, length);
    HASH_ADD_BYHASHVALUE(hh, bundle->roots, pem, length, hash, root);
    if (root->hh.tbl)
        return true;
    free(root);
    return false;
}

/* Whether the label that begins here is CERTIFICATE, or its TRUSTED or X509 kind. */
static const char *after_certificate_label(const char *label)
{
    static const char ending[] = "CERTIFICATE-----";
    const char *dashes = label + strcspn(label, "-\n");
    size_t letters = strlen("CERTIFICATE");
    bool is_one = (size_t)(dashes - label) >= letters &&
                  strncmp(dashes - letters, ending, strlen(ending)) == 0;
    return is_one ? dashes - letters + strlen(ending) : NULL;
}

bool bundle_add_pem(struct bundle *bundle, const char *text)
{
    static const char begin[] = "-----BEGIN ";
    static const char end[] = "-----END ";
    for (; (text = strstr(text, begin)); text++) {
        const char *body = after_certificate_label(text + strlen(begin));
        const char *last_line = body ? strchr(body, '-') : NULL;
        if (!last_line || strncmp(last_line, end, strlen(end)) != 0)
            continue;
        const char *after = after_certificate_label(last_line + strlen(end));
        if (after && !add(bundle, text, (size_t)(after - text)))
            return false;
    }
    return true;
}

bool bundle_add_der(struct bundle *bundle, const void *der, size_t size)
{
    BIO *memory = BIO_new(BIO_s_mem());
    char *pem = NULL;
    bool is_added = memory && PEM_write_bio(memory, PEM_STRING_X509, "", der, (long)size) > 0 &&
                    BIO_write(memory, "", 1) == 1 && BIO_get_mem_data(memory, &pem) > 0 &&
                    bundle_add_pem(bundle, pem);
    BIO_free(memory);
    return is_added;
}

static const char *add_file(struct bundle *bundle, const char *path)
{
    SCOPED(buffer_free) struct buffer text = {0};
    const char *problem = text_file_read(path, &text);
    if (!problem && !bundle_add_pem(bundle, buffer_data(&text)))
        problem = strerror(ENOMEM);
    return problem;
}

/* In a folder, OpenSSL sees only the files that are named by a hash, and skips broken links. */
const char *bundle_add_path(struct bundle *bundle, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return add_file(bundle, path);
    for (const struct dirent *entry = NULL; (entry = readdir(folder));) {
        char file[PATH_MAX];
        if (fnmatch("????????.[0-9]*", entry->d_name, 0) == 0 &&
            snprintf(file, sizeof file, "%s/%s", path, entry->d_name) < PATH_MAX)
            add_file(bundle, file);
    }
    closedir(folder);
    return NULL;
}

static bool is_sound(const struct root *root)
{
    BIO *memory = BIO_new_mem_buf(root->pem, (int)root->length);
    X509 *certificate = memory ? PEM_read_bio_X509_AUX(memory, NULL, NULL, NULL) : NULL;
    bool was_read = certificate != NULL;
    X509_free(certificate);
    BIO_free(memory);
    ERR_clear_error();
    return was_read;
}

bool bundle_export(const struct bundle *bundle, const struct bundle *known, struct buffer *out)
{
    size_t most = 0; /* growing by steps would touch twice the memory, in each start of `run` */
    for (const struct root *root = bundle->roots; root; root = root->hh.next)
        most += root->length + 1;
    buffer_reserve(out, most);
    for (const struct root *root = bundle->roots; root; root = root->hh.next) {
        if (known && (has(known, root->pem, root->length) || !is_sound(root)))
            continue;
        if (!buffer_append(out, root->pem, root->length) || !buffer_append(out, "\n", 1))
            return false;
    }
    return true;
}

void bundle_free(struct bundle *bundle)
{
    struct root *root = bundle->roots;
    HASH_CLEAR(hh, bundle->roots);
    while (root) {
        struct root *next = root->hh.next;
        free(root);
        root = next;
    }
}
