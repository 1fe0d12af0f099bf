#include "base/log.h"
#include "config/access.h"
#include "proxy/credentials.h"
#include "proxy/exchange.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

struct password_errand {
    struct errand errand;
    struct config *config;
    struct login login;
    void (*go_on)(struct exchange *exchange);
    bool matches;
    struct credentials credentials;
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
    job->matches = access_password_matches(job->config, job->credentials.user,
                                           credentials_password(&job->credentials));
}

static void finish(struct errand *errand)
{
    static struct log_throttle throttle;
    struct password_errand *job = CONTAINER_OF(errand, struct password_errand, errand);
    credentials_wipe(&job->credentials);
    if (job->matches && job->config == errand->proxy->config)
        *place_for(errand->proxy, &job->login) = job->login;
    config_release(job->config);
    if (!errand->exchange)
        return;
    if (job->matches) {
        job->go_on(errand->exchange);
        return;
    }
    char client[ADDRESS_TEXT_SIZE];
    log_throttled(&throttle, LOG_WARNING, "a wrong user or password came from %s",
                  address_format(&errand->exchange->session->caller.client.address, client));
    refuse(errand->exchange);
}

static void start_check(struct exchange *exchange, const struct login *login,
                        const struct field *field, void (*go_on)(struct exchange *))
{
    struct password_errand *job = calloc(1, sizeof *job);
    if (job && !credentials_read(field, &job->credentials)) {
        free(job);
        refuse(exchange);
        return;
    }
    if (job) {
        job->login = *login;
        job->go_on = go_on;
        job->config = config_hold(exchange->session->proxy->config);
        if (errand_start(&job->errand, exchange, &hashing, check, finish))
            return;
        config_release(job->config);
        credentials_wipe(&job->credentials);
        free(job);
    }
    exchange_fail(exchange, &fault_no_memory);
}

void password_check(struct exchange *exchange, const struct fields *fields,
                    void (*go_on)(struct exchange *))
{
    const struct field *field = fields_find(fields, "Proxy-Authorization");
    /* Whoever fetches a page does not think of the daemon as a proxy. */
    if (!field && !exchange->has_target)
        field = fields_find(fields, "Authorization");
    struct login login;
    if (!field || !SHA256((const unsigned char *)field->value, field->value_length, login.digest))
        refuse(exchange);
    else if (memcmp(place_for(exchange->session->proxy, &login), &login, sizeof login) == 0)
        go_on(exchange);
    else
        start_check(exchange, &login, field, go_on);
}
