#include "service/service.h"

#include "base/descriptors.h"
#include "base/log.h"
#include "base/memory.h"
#include "dispatch/dispatcher.h"
#include "fleet/fleet.h"
#include "inspect/ca_store.h"
#include "proxy/identity.h"
#include "report/access_log.h"
#include "service/state_file.h"
#include "upstream/libcurl_release.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <utlist.h>

static void announce(struct service *service, enum service_event event)
{
    struct service_watch *watch;
    struct service_watch *next;
    DL_FOREACH_SAFE (service->watches, watch, next) {
        if (watch->events & event)
            watch->notify(watch, event);
    }
}

static void on_busy(struct task *task)
{
    announce(CONTAINER_OF(task, struct service, became_busy), SERVICE_BUSY);
}

static void on_idle(struct task *task)
{
    announce(CONTAINER_OF(task, struct service, became_idle), SERVICE_IDLE);
}

/* Telling this thread costs a worker a system call, so it is done only while someone listens. */
static void subscribe(struct service *service)
{
    unsigned watched = 0;
    for (const struct service_watch *watch = service->watches; watch; watch = watch->next)
        watched |= watch->events;
    admission_watch(service->admission, WATCH_BUSY,
                    watched & SERVICE_BUSY ? &service->became_busy : NULL);
    admission_watch(service->admission, WATCH_IDLE,
                    watched & SERVICE_IDLE ? &service->became_idle : NULL);
}

void service_watch(struct service *service, struct service_watch *watch)
{
    DL_APPEND(service->watches, watch);
    subscribe(service);
    struct totals totals = admission_totals(service->admission);
    bool is_idle = totals_are_idle(&totals);
    if (watch->events & (is_idle ? SERVICE_IDLE : SERVICE_BUSY))
        loop_post(&service->loop, is_idle ? &service->became_idle : &service->became_busy);
}

void service_unwatch(struct service *service, struct service_watch *watch)
{
    if (!watch->prev)
        return;
    DL_DELETE(service->watches, watch);
    watch->prev = NULL;
    subscribe(service);
}

void service_plan_descriptors(struct service *service, unsigned max_requests)
{
    const struct config *config = service->config;
    unsigned room = descriptors_plan(max_requests, workers_most(config));
    admission_cap_queue(service->admission, room);
    if (room < config->max_queued)
        log_line(LOG_NOTICE,
                 "max_queued lowered from %u to %u to fit the descriptor limit (ulimit -Hn)",
                 config->max_queued, room);
}

static bool open_access_log(const struct config *config, struct config_error *error)
{
    return access_log_open(config->access_log) ||
           config_fail(error, "cannot open access_log %s: %s", config->access_log, strerror(errno));
}

bool service_obtain_ca(struct service *service, const struct config *config,
                       struct config_error *error)
{
    if (issuer_ca(service->issuer))
        return true;

    struct ca ca;
    char directory[PATH_MAX];
    if (!service->options.has_own_ca) {
        if (!ca_store_directory(config, directory, error) ||
            !ca_store_open(directory, true, &ca, error))
            return false;
        log_line(LOG_INFO, "the inspection CA is in %s", directory);
    } else if (!ca_generate(&ca, time(NULL))) {
        ca_free(&ca);
        return config_fail(error, "cannot make the keys for inspection");
    }
    issuer_set_ca(service->issuer, &ca);
    return true;
}

/* Nobody has asked for automatic inspection, so the daemon would rather go without than stop. */
static bool prepare_inspection(struct service *service, const struct config *config,
                               struct config_error *error)
{
    enum inspection inspection = config_inspection(config);
    if (inspection == INSPECT_NEVER || service_obtain_ca(service, config, error))
        return true;
    if (inspection == INSPECT_AUTO)
        log_line(LOG_WARNING, "every tunnel stays opaque: %s", error->text);
    return inspection == INSPECT_AUTO;
}

/* The steps of taking on new settings that can fail; the one that cannot be undone comes last. */
static bool stage(struct service *service, const struct config *config, struct config_error *error)
{
    if (prepare_inspection(service, config, error) &&
        listeners_stage(&service->listeners, config, error) && open_access_log(config, error))
        return true;
    listeners_roll_back(&service->listeners);
    return false;
}

static void on_tidy_timer(struct ev_loop *ev UNUSED, ev_timer *timer UNUSED, int events UNUSED)
{
    memory_end_giving_back();
}

static bool reload(struct service *service, struct config_error *report)
{
    /* A file that has vanished is an error, and no reason to fall back on the defaults. */
    const char *path = service->options.config_path;
    SCOPED(config_drop)
    struct config *config =
        config_load(path ? path : service->config->path, service->options.overrides, report);
    if (!config || !stage(service, config, report))
        return false;

    config_release(service->config);
    service->config = config_hold(config);
    service_plan_descriptors(service, config->max_requests);
    admission_configure(service->admission, config);
    workers_configure(service->workers, config);
    listeners_commit(&service->listeners);

    report->text[0] = '\0';
    char names[SETTING_NAMES_SIZE];
    if (config_needs_restart(service->first_config, config, names))
        snprintf(report->text, sizeof report->text, "a restart is needed to change %s", names);
    return true;
}

static bool log_reload(struct service *service, bool reloaded, const struct config_error *report)
{
    if (reloaded && report->text[0])
        log_line(LOG_WARNING, "%s", report->text);
    if (reloaded)
        log_line(LOG_INFO, "reloaded %s", service->config->path ?: "the default settings");
    else
        log_line(LOG_ERR, "reload failed and changed nothing: %s", report->text);
    return reloaded;
}

bool service_reload(struct service *service, struct config_error *report)
{
    if (service_is_stopping(service))
        return log_reload(service, config_fail(report, "the daemon is stopping"), report);
    announce(service, SERVICE_RELOADING);
    memory_begin_giving_back();
    bool reloaded = log_reload(service, reload(service, report), report);
    /* By then the workers have let go of the old settings. */
    loop_set_timer(&service->loop, &service->tidy_timer, SECOND / 2);
    announce(service, SERVICE_RELOADED);
    return reloaded;
}

void service_stop(struct service *service)
{
    if (service->phase != PHASE_SERVING)
        return;
    service->phase = PHASE_DRAINING;
    listeners_retire(&service->listeners);
    announce(service, SERVICE_STOPPING);
    loop_set_timer(&service->loop, &service->drain_deadline, service->config->timeouts.drain);
    workers_drain(service->workers, &service->drained);
}

void service_stop_now(struct service *service)
{
    service_stop(service);
    if (service->phase != PHASE_DRAINING)
        return;
    service->phase = PHASE_ABANDONING;
    ev_timer_stop(service->loop.ev, &service->drain_deadline);
    announce(service, SERVICE_ABANDONING);
    admission_lock(service->admission)->closed = true;
    admission_unlock(service->admission);
    workers_abandon(service->workers);
}

static void on_drain_deadline(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct service *service = CONTAINER_OF(timer, struct service, drain_deadline);
    struct totals left = admission_totals(service->admission);
    if (!totals_are_idle(&left))
        log_line(LOG_WARNING, "timeouts.drain has passed: ending %u running and %u queued calls",
                 left.running, left.queued);
    service_stop_now(service);
}

static void on_drained(struct task *task)
{
    struct service *service = CONTAINER_OF(task, struct service, drained);
    service->phase = PHASE_STOPPED;
    ev_timer_stop(service->loop.ev, &service->drain_deadline);
    if (service->fleet)
        fleet_leave(service->fleet, &service->stopped);
    else
        loop_defer(&service->loop, &service->stopped);
}

static void on_stopped(struct task *task)
{
    ev_break(CONTAINER_OF(task, struct service, stopped)->loop.ev, EVBREAK_ALL);
}

/* False for lack of memory or descriptors. */
static bool make_parts(struct service *service)
{
    struct loop *loop = &service->loop;
    struct config *config = service->config;
    service->admission = admission_new(loop, config);
    service->issuer = issuer_new(service->options.has_own_ca);
    if (service->admission && config->fleet.url)
        service->fleet = fleet_join(loop, service->admission, config);
    if (service->admission && service->issuer && (service->fleet || !config->fleet.url))
        service->workers = workers_new(loop, service->admission, service->issuer, config);
    service->listeners.workers = service->workers;
    return service->workers != NULL;
}

static bool prepare(struct service *service, struct config_error *error)
{
    const char *unfitness = libcurl_unfitness();
    if (unfitness)
        return config_fail(error, "%s", unfitness);
    descriptors_raise_limit();
    signal(SIGPIPE, SIG_IGN);
    if (!make_parts(service))
        return config_fail(error, "too little memory or too few descriptors");
    return listeners_inherit(&service->listeners, service->options.inherited_sockets, error) &&
           stage(service, service->config, error);
}

bool service_start(struct service *service, struct config *config,
                   const struct service_options *options, struct config_error *error)
{
    *service = (struct service){
        .options = *options,
        .drained.run = on_drained,
        .stopped.run = on_stopped,
        .became_busy.run = on_busy,
        .became_idle.run = on_idle,
    };
    if (!loop_init(&service->loop))
        return config_fail(error, "cannot make an event loop: %s", strerror(errno));
    service->config = config_hold(config);
    service->first_config = config_hold(config);
    ev_init(&service->drain_deadline, on_drain_deadline);
    ev_init(&service->tidy_timer, on_tidy_timer);
    if (!prepare(service, error)) {
        service_free(service);
        return false;
    }
    /* The members of a fleet must all hash a credential alike, so their key stays zero. */
    if (!service->fleet && getrandom(identity_key, sizeof identity_key, GRND_NONBLOCK) < 0)
        log_line(LOG_NOTICE, "no random key for the hashes of credentials: %s", strerror(errno));
    if (options->keeps_state)
        service->state_file = state_file_open(service->admission, service->fleet);
    service_plan_descriptors(service, config->max_requests);
    listeners_commit(&service->listeners);
    return true;
}

void service_free(struct service *service)
{
    listeners_close(&service->listeners);
    if (service->workers)
        workers_free(service->workers);
    if (service->issuer)
        issuer_free(service->issuer);
    if (service->fleet)
        fleet_free(service->fleet);
    if (service->state_file)
        state_file_close(service->state_file);
    if (service->admission)
        admission_free(service->admission);
    access_log_close();
    config_release(service->config);
    config_release(service->first_config);
    loop_destroy(&service->loop);
}
