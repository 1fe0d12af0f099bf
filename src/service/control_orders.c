#include "service/control_orders.h"

#include "base/log.h"
#include "dispatch/steering.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct job {
    struct service *service;
    struct admission *admission;
    const struct order *order;
    struct host_policy policy; /* of the order's host; zeroed if it has none */
    char subject[2 * AUTHORITY_TEXT_SIZE];
    bool may_be_mistyped; /* it names a host that no call has gone to */
    struct config_error *reply;
};

PRINTF_LIKE(2) static bool done(const struct job *job, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job->reply->text, sizeof job->reply->text, format, arguments);
    va_end(arguments);
    log_line(LOG_INFO, "user %u: %s", job->order->user, job->reply->text);
    size_t length = strlen(job->reply->text);
    if (job->may_be_mistyped)
        snprintf(job->reply->text + length, sizeof job->reply->text - length,
                 " (no call has gone to that host lately)");
    return true;
}

static bool refused(const struct job *job, const char *cause)
{
    return config_fail(job->reply, "cannot %s %s: %s", job->order->name, job->subject, cause);
}

static bool pause_calls(const struct job *job)
{
    if (job->policy.unlimited)
        return refused(job, "a rule makes it unlimited");
    bool is_done = dispatcher_pause(admission_lock(job->admission), job->order->host);
    admission_unlock(job->admission);
    if (!is_done)
        return refused(job, "out of memory");
    return done(job, "paused %s", job->subject);
}

static bool resume_calls(const struct job *job)
{
    dispatcher_resume(admission_lock(job->admission), job->order->host);
    admission_unlock(job->admission);
    bool still_held = admission_totals(job->admission).paused;
    return done(job, "resumed %s%s", job->subject, still_held ? ", but all hosts are paused" : "");
}

static bool limit_calls(const struct job *job)
{
    const struct order *order = job->order;
    if (job->policy.unlimited)
        return refused(job, "a rule makes it unlimited");
    if (order->limit < 1 || order->limit > MOST_REQUESTS)
        return refused(job, "the limit is out of range");
    bool is_done =
        dispatcher_set_limit(admission_lock(job->admission), order->host, (unsigned)order->limit);
    admission_unlock(job->admission);
    if (!is_done)
        return refused(job, "out of memory");
    if (!order->host)
        service_plan_descriptors(job->service, (unsigned)order->limit);
    return done(job, "limited %s to %lld at once%s, until the next reload", job->subject,
                order->limit, order->host ? "" : " in total");
}

static bool cancel_calls(const struct job *job)
{
    workers_cancel(job->service->workers, job->order->host);
    return done(job, "cancelled the calls to %s", job->order->host ?: "all hosts");
}

static bool reload_settings(const struct job *job)
{
    struct config_error report;
    bool reloaded = service_reload(job->service, &report);
    const char *result = report.text[0] ? "reloaded, but " : "reloaded";
    snprintf(job->reply->text, sizeof job->reply->text, "%s%.990s",
             reloaded ? result : "nothing was changed: ", report.text);
    return reloaded;
}

static void name_subject(struct job *job)
{
    const char *host = job->order->host;
    if (host)
        job->policy = config_host_policy(job->service->config, host);
    struct dispatcher *dispatcher = admission_lock(job->admission);
    job->may_be_mistyped = host && !job->policy.group && !dispatcher_has_seen(dispatcher, host);
    admission_unlock(job->admission);
    if (job->policy.group)
        snprintf(job->subject, sizeof job->subject, "%s and the rest of group %s", host,
                 job->policy.group);
    else
        snprintf(job->subject, sizeof job->subject, "%s", host ?: "all hosts");
}

/* Config and dispatcher take a host only as authority_host writes it. */
static bool is_host(const char *text)
{
    struct authority authority;
    char host[AUTHORITY_TEXT_SIZE];
    return !authority_parse(text, strlen(text), &authority) &&
           strcmp(authority_host(&authority, host), text) == 0;
}

bool order_carry_out(struct service *service, const struct order *order, struct config_error *reply)
{
    static const struct {
        const char *name;
        bool (*carry_out)(const struct job *job);
    } orders[] = {
        {"pause", pause_calls},   {"resume", resume_calls},    {"limit", limit_calls},
        {"cancel", cancel_calls}, {"reload", reload_settings},
    };
    struct job job = {service, service->admission, order, .reply = reply};
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        if (strcmp(orders[i].name, order->name) == 0 && (!order->host || is_host(order->host))) {
            name_subject(&job);
            return orders[i].carry_out(&job);
        }
    }
    return config_fail(reply, ORDER_NOT_UNDERSTOOD);
}
