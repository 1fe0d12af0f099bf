/* headgate serve: the service, with the signals and the manager that make it a daemon. */
#include "base/log.h"
#include "cli/command.h"
#include "service/control.h"
#include "service/idle_exit.h"
#include "service/manager.h"
#include "service/publication.h"

#include <signal.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

/* How long workers have to answer what is left once the drain is cut short. */
#define LAST_WORDS (2 * SECOND)

static const int handled_signals[] = {SIGHUP, SIGINT, SIGTERM};

struct daemon {
    struct service service;
    struct idle_exit idle;
    struct manager manager;
    struct publication publication;
    ev_signal signals[COUNT_OF(handled_signals)];
    bool was_told_to_stop;
    struct service_watch abandoning;
    ev_timer last_words;
};

static void on_signal(struct ev_loop *ev UNUSED, ev_signal *watcher, int events UNUSED)
{
    struct daemon *daemon = watcher->data;
    if (watcher->signum == SIGHUP) {
        struct config_error report;
        service_reload(&daemon->service, &report);
    } else if (daemon->was_told_to_stop) {
        log_line(LOG_NOTICE, "stopping at once on a second signal");
        service_stop_now(&daemon->service);
    } else {
        struct totals totals = admission_totals(daemon->service.admission);
        daemon->was_told_to_stop = true;
        service_stop(&daemon->service);
        log_line(LOG_INFO, "stopping on SIG%s with %u running and %u queued",
                 sigabbrev_np(watcher->signum), totals.running, totals.queued);
    }
}

static void mask_signals(int how)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        sigaddset(&set, handled_signals[i]);
    pthread_sigmask(how, &set, NULL);
}

static void run_loop(struct daemon *daemon)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        ev_signal_init(&daemon->signals[i], on_signal, handled_signals[i]);
        daemon->signals[i].data = daemon;
        ev_signal_start(daemon->service.loop.ev, &daemon->signals[i]);
    }
    mask_signals(SIG_UNBLOCK);
    ev_run(daemon->service.loop.ev, 0);
    mask_signals(SIG_BLOCK);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        ev_signal_stop(daemon->service.loop.ev, &daemon->signals[i]);
}

static void on_abandoning(struct service_watch *watch, enum service_event event UNUSED)
{
    struct daemon *daemon = CONTAINER_OF(watch, struct daemon, abandoning);
    loop_set_timer(&daemon->service.loop, &daemon->last_words, LAST_WORDS);
}

/* Nothing can be freed, and no exit handler run, under a thread that is still at work. */
static void on_worker_stuck(struct ev_loop *ev UNUSED, ev_timer *timer UNUSED, int events UNUSED)
{
    log_line(LOG_ERR, "a worker does not stop; exiting without it");
    log_flush();
    _exit(EXIT_FAILURE);
}

static int start_and_run(const struct invocation *invocation, struct config *config)
{
    struct service_options options = {
        .config_path = invocation->config_path,
        .overrides = &invocation->overrides,
        .inherited_sockets = sd_listen_fds(true),
        .keeps_state = true,
    };
    if (options.inherited_sockets < 0) {
        log_line(LOG_ERR, "cannot take the sockets that LISTEN_FDS names: %s",
                 strerror(-options.inherited_sockets));
        return EXIT_FAILURE;
    }
    log_line(LOG_INFO, PACKAGE_STRING " starting with %s", config->path ?: "the default settings");

    struct control *control = NULL;
    if (!control_open(config, &control))
        return EXIT_FAILURE;
    struct daemon daemon = {.abandoning = {SERVICE_ABANDONING, .notify = on_abandoning}};
    struct service *service = &daemon.service;
    struct config_error error;
    if (!service_start(service, config, &options, &error)) {
        log_line(LOG_ERR, "%s", error.text);
        control_close(control);
        return EXIT_FAILURE;
    }
    control_start(control, service);
    publication_start(&daemon.publication, service,
                      options.inherited_sockets > 0 || getenv("STATE_DIRECTORY"));
    ev_init(&daemon.last_words, on_worker_stuck);
    service_watch(service, &daemon.abandoning);
    idle_exit_start(&daemon.idle, service);
    manager_start(&daemon.manager, service);

    run_loop(&daemon);

    manager_stop(&daemon.manager);
    log_line(LOG_INFO, "stopped");
    publication_stop(&daemon.publication);
    control_close(control);
    service_free(service);
    return EXIT_SUCCESS;
}

int command_serve(const struct invocation *invocation)
{
    /* Outside the loop, signals wait or go unheeded: none may kill a daemon that seems ready. */
    mask_signals(SIG_BLOCK);
    log_as_daemon();

    SCOPED(config_drop) struct config *config = NULL;
    int status = cli_load_config(invocation, &config);
    return status == EXIT_SUCCESS ? start_and_run(invocation, config) : status;
}
