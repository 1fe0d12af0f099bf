#include "inspect/ca.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <string.h>

enum {
    DAY = 24 * 3600,
    CA_LIFETIME = 3650 * DAY,
    BACKDATED_BY = DAY, /* for a client whose clock is behind */
    LONGEST_COMMON_NAME = 64,
};

/* As x509v3_config(5) writes them. A list ends with a zeroed one. */
struct extension {
    int kind;
    const char *value;
};

EVP_PKEY *key_generate(void)
{
    return EVP_EC_gen("P-256");
}

static bool add_name(X509_NAME *subject, int kind, const char *name)
{
    return X509_NAME_add_entry_by_NID(subject, kind, MBSTRING_ASC, (const unsigned char *)name, -1,
                                      -1, 0);
}

static bool set_subject(X509 *certificate, const char *name)
{
    X509_NAME *subject = X509_NAME_new();
    bool is_set = subject && add_name(subject, NID_organizationName, "headgate") &&
                  (strlen(name) > LONGEST_COMMON_NAME || add_name(subject, NID_commonName, name)) &&
                  X509_set_subject_name(certificate, subject);
    X509_NAME_free(subject);
    return is_set;
}

/* X509_set_pubkey would take half of the time that making a CA does, to decode the key again for
 * the use of this process. That needs it only in leaves. */
static bool write_public_key(X509 *certificate, EVP_PKEY *key)
{
    unsigned char *point = NULL;
    size_t size = key ? EVP_PKEY_get1_encoded_public_key(key, &point) : 0;
    if (size > 0 && X509_PUBKEY_set0_param((X509_PUBKEY *)X509_get_X509_PUBKEY(certificate),
                                           OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
                                           OBJ_nid2obj(NID_X9_62_prime256v1), point, (int)size))
        return true;
    OPENSSL_free(point);
    return false;
}

/* What strict verifiers want of every certificate. */
static bool describe(X509 *certificate, const char *name, time_t now, time_t expiry)
{
    /* A serial number is positive and has no leading zero. */
    unsigned char serial[16] = {0x40};
    return certificate && RAND_bytes(serial + 1, sizeof serial - 1) == 1 &&
           ASN1_STRING_set(X509_get_serialNumber(certificate), serial, sizeof serial) &&
           X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_TIME_set(X509_getm_notBefore(certificate), now - BACKDATED_BY) &&
           ASN1_TIME_set(X509_getm_notAfter(certificate), expiry) && set_subject(certificate, name);
}

static bool sign(X509 *certificate, const struct extension *extensions, const struct ca *ca)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, ca->certificate, certificate, NULL, NULL, 0);
    bool ok = X509_set_issuer_name(certificate, X509_get_subject_name(ca->certificate));
    for (; ok && extensions->value; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->kind, extensions->value);
        ok = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    return ok && X509_sign(certificate, ca->key, EVP_sha256()) > 0;
}

bool ca_generate(struct ca *ca, time_t now)
{
    static const struct extension extensions[] = {
        {NID_subject_key_identifier, "hash"},
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {0},
    };
    /* A trust store may hold several, and some verifiers tell them apart by name alone. */
    char name[LONGEST_COMMON_NAME];
    unsigned number = 0;
    RAND_bytes((unsigned char *)&number, sizeof number);
    snprintf(name, sizeof name, "headgate inspection CA %08x", number);

    *ca = (struct ca){X509_new(), key_generate()};
    return describe(ca->certificate, name, now, now + CA_LIFETIME) &&
           write_public_key(ca->certificate, ca->key) && sign(ca->certificate, extensions, ca);
}

X509 *ca_issue(const struct ca *ca, const struct authority *subject, EVP_PKEY *key, time_t now,
               time_t expiry)
{
    char name[sizeof "DNS:" + NAME_SIZE];
    snprintf(name, sizeof name, "%s:%s", subject->is_address ? "IP" : "DNS", subject->name);
    const struct extension extensions[] = {
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid"},
        {NID_subject_alt_name, name},
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {0},
    };
    X509 *leaf = X509_new();
    if (describe(leaf, subject->name, now, expiry) && X509_set_pubkey(leaf, key) &&
        sign(leaf, extensions, ca))
        return leaf;
    X509_free(leaf);
    ERR_clear_error();
    return NULL;
}

/* Catches a changed byte that leaves the file well formed. */
static bool is_sound(EVP_PKEY *key)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    bool matches = context && EVP_PKEY_pairwise_check(context) == 1;
    EVP_PKEY_CTX_free(context);
    return matches;
}

static const char *read_pem(struct ca *ca, BIO *text, bool with_key)
{
    if (!text || !(ca->certificate = PEM_read_bio_X509(text, NULL, NULL, NULL)))
        return "it holds no certificate";
    if (X509_verify(ca->certificate, X509_get0_pubkey(ca->certificate)) != 1)
        return "the certificate's signature is wrong";
    if (!with_key)
        return NULL;
    /* With no passphrase given, OpenSSL would ask the terminal for one. */
    char no_passphrase[] = "";
    if (BIO_reset(text) < 0 ||
        !(ca->key = PEM_read_bio_PrivateKey(text, NULL, NULL, no_passphrase)))
        return "it holds no key";
    if (!is_sound(ca->key) || X509_check_private_key(ca->certificate, ca->key) != 1)
        return "the key is not the certificate's";
    return NULL;
}

const char *ca_import(struct ca *ca, const char *pem, bool with_key)
{
    *ca = (struct ca){0};
    BIO *text = BIO_new_mem_buf(pem, -1);
    const char *problem = read_pem(ca, text, with_key);
    BIO_free(text);
    ERR_clear_error();
    return problem;
}

bool ca_export(const struct ca *ca, bool with_key, struct buffer *pem)
{
    BIO *text = BIO_new(BIO_s_mem());
    char *data = NULL;
    bool ok = text && PEM_write_bio_X509(text, ca->certificate) &&
              (!with_key || PEM_write_bio_PrivateKey(text, ca->key, NULL, NULL, 0, NULL, NULL));
    long size = ok ? BIO_get_mem_data(text, &data) : 0;
    ok = ok && buffer_append(pem, data, (size_t)size);
    BIO_free(text);
    return ok;
}

time_t ca_expiry(const struct ca *ca)
{
    struct tm end = {0};
    ASN1_TIME_to_tm(X509_get0_notAfter(ca->certificate), &end);
    return timegm(&end);
}

void ca_free(struct ca *ca)
{
    X509_free(ca->certificate);
    EVP_PKEY_free(ca->key);
    *ca = (struct ca){0};
}

const char *ca_mark(const struct ca *ca, char mark[MARK_SIZE])
{
    unsigned char digest[EVP_MAX_MD_SIZE] = {0};
    X509_digest(ca->certificate, EVP_sha256(), digest, NULL);
    snprintf(mark, MARK_SIZE, "ca-%02x%02x%02x%02x", digest[0], digest[1], digest[2], digest[3]);
    return mark;
}

size_t mark_find(const char *user, size_t length)
{
    if (length < MARK_SIZE - 1)
        return length;
    size_t start = length - (MARK_SIZE - 1);
    bool is_mark = (start == 0 || user[start - 1] == '+') && memcmp(user + start, "ca-", 3) == 0;
    for (size_t i = start + strlen("ca-"); is_mark && i < length; i++)
        is_mark = isxdigit((unsigned char)user[i]);
    return is_mark ? start : length;
}
