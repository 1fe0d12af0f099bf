#include "base/log.h"
#include "config/access.h"
#include "proxy/errand.h"
#include "proxy/exchange.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_CREDENTIALS = 1024, /* in base64 */
};

struct password_errand {
    struct errand errand;
    struct config *config;
    struct login login;
    bool matches;
    char user_and_password[LONGEST_CREDENTIALS];
};

static struct chore_queue hashing = CHORE_QUEUE_INITIALIZER;

/* A browser asks its user for a page's password after a 401, but takes a 407 for an error. */
static void refuse(struct exchange *exchange)
{
    const struct fault fault = {
        exchange->has_target ? OUTCOME_UNAUTHORIZED : OUTCOME_PAGE_UNAUTHORIZED,
        "this proxy needs a user and password from its access.password_file"};
    exchange_fail(exchange, &fault);
}

/* A hash takes milliseconds by design, so credentials that passed are known by their digest. */
static struct login *place_for(struct proxy *proxy, const struct login *login)
{
    return &proxy->logins[login->digest[0] % COUNT_OF(proxy->logins)];
}

static void check(struct chore *chore)
{
    struct password_errand *job = CONTAINER_OF(chore, struct password_errand, errand.chore);
    char *colon = strchr(job->user_and_password, ':');
    if (colon) {
        *colon = '\0';
        job->matches = access_password_matches(job->config, job->user_and_password, colon + 1);
    }
}

static void finish(struct errand *errand)
{
    static struct log_throttle throttle;
    struct password_errand *job = CONTAINER_OF(errand, struct password_errand, errand);
    explicit_bzero(job->user_and_password, sizeof job->user_and_password);
    if (job->matches && job->config == errand->proxy->config)
        *place_for(errand->proxy, &job->login) = job->login;
    config_release(job->config);
    if (!errand->exchange)
        return;
    if (job->matches) {
        reception_route(errand->exchange);
        return;
    }
    char client[ADDRESS_TEXT_SIZE];
    log_throttled(&throttle, LOG_WARNING, "a wrong user or password came from %s",
                  address_format(&errand->exchange->session->caller.client.address, client));
    refuse(errand->exchange);
}

/* The base64 text of Basic credentials, or NULL. */
static const unsigned char *find_credentials(const struct exchange *exchange,
                                             const struct fields *fields, size_t *length)
{
    const size_t scheme = strlen("Basic ");
    const struct field *field = fields_find(fields, "Proxy-Authorization");
    /* Whoever fetches a page does not think of the daemon as a proxy. */
    if (!field && !exchange->has_target)
        field = fields_find(fields, "Authorization");
    if (!field || field->value_length <= scheme || field->value_length > LONGEST_CREDENTIALS ||
        !text_is(field->value, scheme, "Basic "))
        return NULL;
    *length = field->value_length - scheme;
    return (const unsigned char *)field->value + scheme;
}

static bool start_check(struct exchange *exchange, const struct login *login,
                        const unsigned char *credentials, size_t length)
{
    struct password_errand *job = calloc(1, sizeof *job);
    if (!job)
        return false;
    /* The size includes a NUL for each "=". Any other NUL would cut the password short. */
    int size = EVP_DecodeBlock((unsigned char *)job->user_and_password, credentials, (int)length);
    if (size < 3 || strlen(job->user_and_password) + (credentials[length - 1] == '=') +
                            (credentials[length - 2] == '=') !=
                        (size_t)size)
        job->user_and_password[0] = '\0';
    job->login = *login;
    job->config = config_hold(exchange->session->proxy->config);
    if (errand_start(&job->errand, exchange, &hashing, check, finish))
        return true;
    config_release(job->config);
    free(job);
    return false;
}

void password_check(struct exchange *exchange, const struct fields *fields)
{
    size_t length = 0;
    const unsigned char *credentials = find_credentials(exchange, fields, &length);
    struct login login;
    if (!credentials || !SHA256(credentials, length, login.digest))
        refuse(exchange);
    else if (memcmp(place_for(exchange->session->proxy, &login), &login, sizeof login) == 0)
        reception_route(exchange);
    else if (!start_check(exchange, &login, credentials, length))
        exchange_fail(exchange, &fault_no_memory);
}
