/*
 * JKS is big-endian: the magic number, the version 2 and the count of entries; the entries; and a
 * SHA-1 digest. An entry has its kind, an alias and a time. Then one of a key has the key and a
 * count of certificates, and one of a root just one. A certificate is its type's name and its DER.
 */
#include "cli/keystore.h"

#include "base/cursor.h"
#include "base/file.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/sha.h>
#include <string.h>

#define JKS_MAGIC 0xFEEDFEED

enum {
    JKS_VERSION = 2,
    KEY_ENTRY = 1,
    ROOT_ENTRY = 2,
    NUMBER = 4, /* sizes, in bytes */
    TEXT_LENGTH = 2,
    TIME = 8,
};

static bool read_jks(struct cursor cursor, struct bundle *bundle)
{
    if (cursor_number(&cursor, NUMBER) != JKS_MAGIC ||
        cursor_number(&cursor, NUMBER) != JKS_VERSION)
        return false;
    for (size_t left = cursor_number(&cursor, NUMBER); left > 0 && cursor.left > 0; left--) {
        size_t kind = cursor_number(&cursor, NUMBER);
        cursor_vector(&cursor, TEXT_LENGTH);
        cursor_number(&cursor, TIME);
        if (kind == KEY_ENTRY)
            cursor_vector(&cursor, NUMBER);
        size_t count = kind == KEY_ENTRY ? cursor_number(&cursor, NUMBER) : 1;
        for (size_t i = 0; i < count && cursor.left > 0; i++) {
            cursor_vector(&cursor, TEXT_LENGTH);
            struct cursor der = cursor_vector(&cursor, NUMBER);
            if (i == 0 && cursor.left > 0) /* of a key's chain, Java trusts the first */
                bundle_add_der(bundle, der.at, der.left);
        }
    }
    return true;
}

static bool read_pkcs12(struct cursor cursor, const char *password, struct bundle *bundle)
{
    PKCS12 *store = d2i_PKCS12(NULL, &cursor.at, (long)cursor.left);
    STACK_OF(X509) *certificates = NULL;
    /* Since Java 18 its own store has no password. */
    bool is_read = store && (PKCS12_parse(store, password, NULL, NULL, &certificates) ||
                             PKCS12_parse(store, NULL, NULL, NULL, &certificates));
    for (int i = 0; i < sk_X509_num(certificates); i++) {
        unsigned char *der = NULL;
        int size = i2d_X509(sk_X509_value(certificates, i), &der);
        if (size > 0)
            bundle_add_der(bundle, der, (size_t)size);
        OPENSSL_free(der);
    }
    sk_X509_pop_free(certificates, X509_free);
    PKCS12_free(store);
    ERR_clear_error();
    return is_read;
}

bool keystore_read(const char *path, const char *password, struct bundle *bundle)
{
    SCOPED(buffer_free) struct buffer store = {0};
    if (file_read(path, &store))
        return false;
    const struct cursor all = {(uint8_t *)buffer_data(&store), buffer_size(&store) - 1};
    return read_jks(all, bundle) || read_pkcs12(all, password, bundle);
}

static bool put_number(struct buffer *out, uint64_t number, size_t size)
{
    uint64_t big_endian = htobe64(number);
    return buffer_append(out, (const char *)&big_endian + sizeof big_endian - size, size);
}

static bool put_text(struct buffer *out, const char *text)
{
    return put_number(out, strlen(text), TEXT_LENGTH) && buffer_append_text(out, text);
}

/* A certificate with OpenSSL's trust settings after it is left out, as Java cannot heed them. */
static bool put_entries(const struct buffer *pem, struct buffer *entries, size_t *count)
{
    BIO *memory = BIO_new_mem_buf(buffer_data(pem), (int)buffer_size(pem));
    bool is_put = memory != NULL;
    unsigned char *der = NULL;
    long size = 0;
    while (is_put && !BIO_eof(memory)) {
        if (!PEM_bytes_read_bio(&der, &size, NULL, PEM_STRING_X509, memory, NULL, NULL))
            continue;
        char alias[32];
        snprintf(alias, sizeof alias, "root-%zu", ++*count);
        is_put = put_number(entries, ROOT_ENTRY, NUMBER) && put_text(entries, alias) &&
                 put_number(entries, 0, TIME) && put_text(entries, "X.509") &&
                 put_number(entries, (size_t)size, NUMBER) &&
                 buffer_append(entries, der, (size_t)size);
        OPENSSL_free(der);
    }
    BIO_free(memory);
    ERR_clear_error();
    return is_put;
}

/* It covers the password in UTF-16, a fixed phrase and all of the store before it. */
static bool put_digest(struct buffer *store, const char *password)
{
    SCOPED(buffer_free) struct buffer covered = {0};
    unsigned char digest[SHA_DIGEST_LENGTH];
    bool is_put = true;
    for (; *password; password++)
        is_put &= put_number(&covered, (unsigned char)*password, 2);
    return is_put && buffer_append_text(&covered, "Mighty Aphrodite") &&
           buffer_append(&covered, buffer_data(store), buffer_size(store)) &&
           SHA1((unsigned char *)buffer_data(&covered), buffer_size(&covered), digest) &&
           buffer_append(store, digest, sizeof digest);
}

bool keystore_write(const struct bundle *bundle, const char *password, struct buffer *store)
{
    SCOPED(buffer_free) struct buffer pem = {0};
    SCOPED(buffer_free) struct buffer entries = {0};
    size_t count = 0;
    return bundle_export(bundle, NULL, &pem) && put_entries(&pem, &entries, &count) &&
           put_number(store, JKS_MAGIC, NUMBER) && put_number(store, JKS_VERSION, NUMBER) &&
           put_number(store, count, NUMBER) &&
           buffer_append(store, buffer_data(&entries), buffer_size(&entries)) &&
           put_digest(store, password);
}
