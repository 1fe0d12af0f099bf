#include "proxy/identity.h"

#include "proxy/credentials.h"

#include <ctype.h>
#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <pthread.h>

enum {
    LONGEST_SEGMENT = 64,
    SHORTEST_KEY = 24, /* a shorter password may be one that a person chose */
};

unsigned char identity_key[IDENTITY_KEY_SIZE];

/* Each thread keeps a context, since making one costs more than the hash. */
static pthread_key_t own_context;

static void free_context(void *context)
{
    EVP_MAC_CTX_free(context);
}

static void make_key(void)
{
    pthread_key_create(&own_context, free_context);
}

static EVP_MAC_CTX *get_context(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    EVP_MAC_CTX *context = pthread_getspecific(own_context);
    if (context)
        return context;
    EVP_MAC *siphash = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_SIPHASH, NULL);
    context = siphash ? EVP_MAC_CTX_new(siphash) : NULL;
    EVP_MAC_free(siphash);
    size_t size = sizeof(uint64_t);
    const OSSL_PARAM sized[] = {OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &size), OSSL_PARAM_END};
    if (context && EVP_MAC_CTX_set_params(context, sized) &&
        pthread_setspecific(own_context, context) == 0)
        return context;
    free_context(context);
    return NULL;
}

/* For lack of memory it is 0, and the call counts as one without a credential. */
static uint64_t keyed_hash(const char *value, size_t length)
{
    EVP_MAC_CTX *context = get_context();
    uint64_t hash = 0;
    size_t size = 0;
    if (context && EVP_MAC_init(context, identity_key, sizeof identity_key, NULL) &&
        EVP_MAC_update(context, (const unsigned char *)value, length))
        EVP_MAC_final(context, (unsigned char *)&hash, &size, sizeof hash);
    return le64toh(hash);
}

/* Hashes are stored, and so must not confirm a guess at a password: it has a say in 8 bits only. */
static uint64_t hash_login(const struct field *field)
{
    uint64_t hash = keyed_hash(field->value, field->value_length);
    struct credentials login;
    if (strncasecmp(field->value, "Basic", strlen("Basic")) != 0 ||
        !credentials_read(field, &login))
        return hash;
    if (strlen(credentials_password(&login)) < SHORTEST_KEY)
        hash = keyed_hash(login.user, strlen(login.user)) ^ (hash & UINT8_MAX);
    credentials_wipe(&login);
    return hash;
}

/* A signature differs on each request, but names its key. */
static uint64_t hash_authorization(const struct field *field)
{
    static const struct {
        const char *before;
        char after;
    } signed_forms[] = {{"Credential=", '/'},
                        {"oauth_token=\"", '"'},
                        {"oauth_consumer_key=\"", '"'},
                        {"keyId=\"", '"'},
                        {"username=\"", '"'}};
    const char *end = field->value + field->value_length;
    bool has_parameters = memchr(field->value, ',', field->value_length);
    for (size_t i = 0; has_parameters && i < COUNT_OF(signed_forms); i++) {
        size_t length = strlen(signed_forms[i].before);
        const char *at = memmem(field->value, field->value_length, signed_forms[i].before, length);
        const char *stop =
            at ? memchr(at + length, signed_forms[i].after, (size_t)(end - at) - length) : NULL;
        if (stop)
            return keyed_hash(at, (size_t)(stop - at));
    }
    return hash_login(field);
}

/* Not every "-key" or "-token": one for idempotency or against forgery names no account. */
static bool is_api_key(const char *name, size_t name_length)
{
    static const char *const endings[] = {
        "api-key",      "api_key",      "apikey",        "api-token",        "access-key",
        "access-token", "access_token", "api_token",     "auth_token",       "private_token",
        "auth-key",     "auth-token",   "private-token", "subscription-key", "subscription-token",
        "rapidapi-key", "riot-token",   "app-token",     "figma-token"};
    if (name_length < strlen("apikey"))
        return false;
    const char *end = name + name_length - strlen("key");
    bool may_be = (end[0] | ' ') == 'k' && (end[1] | ' ') == 'e';
    for (size_t i = 0; may_be && i < COUNT_OF(endings); i++) {
        size_t length = strlen(endings[i]);
        if (length <= name_length && text_is(name + name_length - length, length, endings[i]))
            return true;
    }
    return false;
}

static uint64_t read_credential(const struct fields *fields, const char *path)
{
    const struct field *authorization = fields_find(fields, "Authorization");
    if (authorization)
        return hash_authorization(authorization);
    for (const struct field *field = fields->at; field < fields->at + fields->count; field++)
        if (is_api_key(field->name, field->name_length))
            return keyed_hash(field->value, field->value_length);
    for (const char *at = strchr(path, '?'); at; at = strchr(at, '&')) {
        size_t length = strcspn(++at, "=&");
        if (at[length] == '=' && is_api_key(at, length))
            return keyed_hash(at + length + 1, strcspn(at + length + 1, "&"));
    }
    return 0;
}

/* As in "v1", "v2beta", "2" and "2010-04-01". */
static bool is_version(const char *segment)
{
    return isdigit((unsigned char)segment[(*segment | ' ') == 'v']);
}

/* Numbers name things rather than kinds of thing, so the segment ends at its first digit. */
static uint32_t read_route(const struct request_head *head, const char *host)
{
    const char *segment = head->target.path;
    size_t length = 0;
    do {
        segment += length;
        segment += *segment == '/';
        length = strcspn(segment, "/?#");
    } while (segment[length] == '/' && (is_version(segment) || text_is(segment, length, "api")));
    size_t letters = 0;
    while (letters < MIN(length, LONGEST_SEGMENT) && !isdigit((unsigned char)segment[letters]))
        letters++;
    uint32_t hash = hash_more(hash_more(0, host, strlen(host)), head->method, strlen(head->method));
    return hash_more(hash, segment, letters) ?: 1;
}

void identity_read(const struct request_head *head, const struct fields *fields, const char *host,
                   struct ask *ask)
{
    ask->credential = read_credential(fields, head->target.path);
    ask->route = read_route(head, host);
    ask->size = head->framing == FRAMING_SIZED ? head->length : 0;
}
