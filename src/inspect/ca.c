#include "inspect/ca.h"

#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DAY = 24 * 3600,
    CA_LIFETIME = 3650 * DAY,
    BACKDATED_BY = DAY, /* for a client whose clock is behind */
    LONGEST_COMMON_NAME = 64,
    KEY_ID_SIZE = 20,
};

/* Runs a step unless an earlier one has failed. */
#define THEN(result, step) ((result) = (result) < 0 ? (result) : (step))

int key_generate(gnutls_x509_privkey_t *key)
{
    int result = gnutls_x509_privkey_init(key);
    return THEN(result,
                gnutls_x509_privkey_generate(*key, GNUTLS_PK_ECDSA,
                                             GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0));
}

static int set_name(gnutls_x509_crt_t certificate, const char *kind, const char *name)
{
    return gnutls_x509_crt_set_dn_by_oid(certificate, kind, 0, name, (unsigned)strlen(name));
}

/* What strict verifiers want of every certificate. */
static int begin(gnutls_x509_crt_t *made, gnutls_x509_privkey_t key, const char *common_name,
                 time_t now, time_t expiry)
{
    int result = gnutls_x509_crt_init(made);
    gnutls_x509_crt_t certificate = *made;

    /* A serial number is positive and has no leading zero. */
    unsigned char serial[16] = {0x40};
    THEN(result, gnutls_rnd(GNUTLS_RND_NONCE, serial + 1, sizeof serial - 1));
    THEN(result, gnutls_x509_crt_set_serial(certificate, serial, sizeof serial));
    THEN(result, gnutls_x509_crt_set_version(certificate, 3));
    THEN(result, gnutls_x509_crt_set_activation_time(certificate, now - BACKDATED_BY));
    THEN(result, gnutls_x509_crt_set_expiration_time(certificate, expiry));
    THEN(result, set_name(certificate, GNUTLS_OID_X520_ORGANIZATION_NAME, "headgate"));
    if (strlen(common_name) <= LONGEST_COMMON_NAME)
        THEN(result, set_name(certificate, GNUTLS_OID_X520_COMMON_NAME, common_name));

    unsigned char id[KEY_ID_SIZE];
    size_t id_size = sizeof id;
    THEN(result, gnutls_x509_crt_set_key(certificate, key));
    THEN(result, gnutls_x509_crt_get_key_id(certificate, GNUTLS_KEYID_USE_SHA1, id, &id_size));
    return THEN(result, gnutls_x509_crt_set_subject_key_id(certificate, id, id_size));
}

static int sign(gnutls_x509_crt_t certificate, const struct ca *ca)
{
    unsigned char id[LONGEST_COMMON_NAME];
    size_t id_size = sizeof id;
    int result = gnutls_x509_crt_get_subject_key_id(ca->certificate, id, &id_size, NULL);
    THEN(result, gnutls_x509_crt_set_authority_key_id(certificate, id, id_size));
    return THEN(result,
                gnutls_x509_crt_sign2(certificate, ca->certificate, ca->key, GNUTLS_DIG_SHA256, 0));
}

int ca_generate(struct ca *ca, time_t now)
{
    /* A trust store may hold several, and some verifiers tell them apart by name alone. */
    char name[LONGEST_COMMON_NAME];
    snprintf(name, sizeof name, "headgate inspection CA %08x", arc4random());

    *ca = (struct ca){0};
    int result = key_generate(&ca->key);
    THEN(result, begin(&ca->certificate, ca->key, name, now, now + CA_LIFETIME));
    THEN(result, gnutls_x509_crt_set_basic_constraints(ca->certificate, 1, 0));
    THEN(result, gnutls_x509_crt_set_key_usage(ca->certificate,
                                               GNUTLS_KEY_KEY_CERT_SIGN | GNUTLS_KEY_CRL_SIGN));
    return THEN(result, sign(ca->certificate, ca));
}

static int set_subject(gnutls_x509_crt_t leaf, const struct authority *subject)
{
    if (!subject->is_address)
        return gnutls_x509_crt_set_subject_alt_name(leaf, GNUTLS_SAN_DNSNAME, subject->name,
                                                    (unsigned)strlen(subject->name),
                                                    GNUTLS_FSAN_SET);
    unsigned skipped = address_is_ipv4(&subject->address) ? IPV4_PREFIX_BITS / 8 : 0;
    return gnutls_x509_crt_set_subject_alt_name(leaf, GNUTLS_SAN_IPADDRESS,
                                                subject->address.bytes + skipped,
                                                ADDRESS_BITS / 8 - skipped, GNUTLS_FSAN_SET);
}

int ca_issue(const struct ca *ca, const struct authority *subject, gnutls_x509_privkey_t key,
             time_t now, time_t expiry, gnutls_x509_crt_t *leaf)
{
    int result = begin(leaf, key, subject->name, now, expiry);
    THEN(result, set_subject(*leaf, subject));
    THEN(result, gnutls_x509_crt_set_basic_constraints(*leaf, 0, -1));
    THEN(result, gnutls_x509_crt_set_key_usage(*leaf, GNUTLS_KEY_DIGITAL_SIGNATURE));
    THEN(result, gnutls_x509_crt_set_key_purpose_oid(*leaf, GNUTLS_KP_TLS_WWW_SERVER, 0));
    return THEN(result, sign(*leaf, ca));
}

static int check_key_belongs(const struct ca *ca)
{
    unsigned char ids[2][KEY_ID_SIZE];
    size_t sizes[2] = {KEY_ID_SIZE, KEY_ID_SIZE};
    int result = gnutls_x509_crt_get_key_id(ca->certificate, GNUTLS_KEYID_USE_SHA1, ids[0], sizes);
    THEN(result, gnutls_x509_privkey_get_key_id(ca->key, GNUTLS_KEYID_USE_SHA1, ids[1], sizes + 1));
    THEN(result, memcmp(ids[0], ids[1], KEY_ID_SIZE) ? GNUTLS_E_CERTIFICATE_KEY_MISMATCH : 0);
    return THEN(result, gnutls_x509_privkey_verify_params(ca->key));
}

/* Catches a changed byte that leaves the file well formed. */
static int check_signature(const struct ca *ca)
{
    unsigned status = 0;
    int result =
        gnutls_x509_crt_verify(ca->certificate, &ca->certificate, 1,
                               GNUTLS_VERIFY_DO_NOT_ALLOW_SAME | GNUTLS_VERIFY_DISABLE_TIME_CHECKS |
                                   GNUTLS_VERIFY_DISABLE_TRUSTED_TIME_CHECKS,
                               &status);
    return THEN(result, status ? GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR : 0);
}

int ca_import(struct ca *ca, char *pem, bool with_key)
{
    const gnutls_datum_t text = {(unsigned char *)pem, (unsigned)strlen(pem)};
    *ca = (struct ca){0};
    int result = gnutls_x509_crt_init(&ca->certificate);
    THEN(result, gnutls_x509_crt_import(ca->certificate, &text, GNUTLS_X509_FMT_PEM));
    THEN(result, check_signature(ca));
    if (!with_key)
        return result;
    THEN(result, gnutls_x509_privkey_init(&ca->key));
    THEN(result, gnutls_x509_privkey_import(ca->key, &text, GNUTLS_X509_FMT_PEM));
    return THEN(result, check_key_belongs(ca));
}

static int append(struct buffer *pem, gnutls_datum_t *text)
{
    bool appended = buffer_append(pem, text->data, text->size);
    gnutls_free(text->data);
    return appended ? 0 : GNUTLS_E_MEMORY_ERROR;
}

int ca_export(const struct ca *ca, bool with_key, struct buffer *pem)
{
    gnutls_datum_t text = {0};
    int result = gnutls_x509_crt_export2(ca->certificate, GNUTLS_X509_FMT_PEM, &text);
    THEN(result, append(pem, &text));
    if (!with_key)
        return result;
    THEN(result, gnutls_x509_privkey_export2_pkcs8(ca->key, GNUTLS_X509_FMT_PEM, NULL,
                                                   GNUTLS_PKCS_PLAIN, &text));
    return THEN(result, append(pem, &text));
}

time_t ca_expiry(const struct ca *ca)
{
    return gnutls_x509_crt_get_expiration_time(ca->certificate);
}

void ca_free(struct ca *ca)
{
    gnutls_x509_crt_deinit(ca->certificate);
    gnutls_x509_privkey_deinit(ca->key);
    *ca = (struct ca){0};
}
