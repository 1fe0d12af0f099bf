/* headgate serve: the service, with the signals and the manager that make it a daemon. */
#include "base/log.h"
#include "cli/command.h"
#include "service/control.h"
#include "service/idle_exit.h"
#include "service/manager.h"
#include "service/publication.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

/* How long workers have to answer what is left once the drain is cut short. */
#define LAST_WORDS (2 * SECOND)

static const int handled_signals[] = {SIGHUP, SIGINT, SIGTERM};

struct daemon {
    struct loop loop;
    struct service *service;
    ev_signal signals[COUNT_OF(handled_signals)];
    bool was_told_to_stop;
    struct service_watch abandoning;
    ev_timer last_words;
    struct task stopped;
};

static void on_signal(struct ev_loop *ev UNUSED, ev_signal *watcher, int events UNUSED)
{
    struct daemon *daemon = watcher->data;
    if (watcher->signum == SIGHUP) {
        struct config_error report;
        service_reload(daemon->service, &report);
    } else if (daemon->was_told_to_stop) {
        log_line(LOG_NOTICE, "stopping at once on a second signal");
        service_stop_now(daemon->service);
    } else {
        struct totals totals = admission_totals(service_admission(daemon->service));
        daemon->was_told_to_stop = true;
        service_stop(daemon->service);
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
        ev_signal_start(daemon->loop.ev, &daemon->signals[i]);
    }
    mask_signals(SIG_UNBLOCK);
    ev_run(daemon->loop.ev, 0);
    mask_signals(SIG_BLOCK);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        ev_signal_stop(daemon->loop.ev, &daemon->signals[i]);
}

static void on_abandoning(struct service_watch *watch)
{
    struct daemon *daemon = CONTAINER_OF(watch, struct daemon, abandoning);
    loop_set_timer(&daemon->loop, &daemon->last_words, LAST_WORDS);
}

/* Nothing can be freed, and no exit handler run, under a thread that is still at work. */
static void on_worker_stuck(struct ev_loop *ev UNUSED, ev_timer *timer UNUSED, int events UNUSED)
{
    log_line(LOG_ERR, "a worker does not stop; exiting without it");
    log_flush();
    _exit(EXIT_FAILURE);
}

static void on_stopped(struct task *task)
{
    ev_break(CONTAINER_OF(task, struct daemon, stopped)->loop.ev, EVBREAK_ALL);
}

static int run_until_stopped(struct daemon *daemon)
{
    struct idle_exit idle;
    struct manager manager;
    ev_init(&daemon->last_words, on_worker_stuck);
    service_watch(daemon->service, &daemon->abandoning);
    idle_exit_start(&idle, daemon->service);
    manager_start(&manager, daemon->service);

    run_loop(daemon);

    manager_stop(&manager);
    idle_exit_stop(&idle);
    service_unwatch(daemon->service, &daemon->abandoning);
    log_line(LOG_INFO, "stopped");
    return EXIT_SUCCESS;
}

static int start_and_run(struct daemon *daemon, const struct invocation *invocation,
                         struct config *config)
{
    struct service_options options = {
        .config_path = invocation->config_path,
        .overrides = &invocation->overrides,
        .inherited_sockets = sd_listen_fds(true),
        .keeps_state = true,
        .on_stopped = &daemon->stopped,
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
    struct config_error error;
    daemon->service = service_start(&daemon->loop, config, &options, &error);
    if (!daemon->service) {
        log_line(LOG_ERR, "%s", error.text);
        control_close(control);
        return EXIT_FAILURE;
    }
    control_start(control, daemon->service);
    struct publication publication;
    publication_start(&publication, daemon->service,
                      options.inherited_sockets > 0 || getenv("STATE_DIRECTORY"));
    int status = run_until_stopped(daemon);
    publication_stop(&publication);
    control_close(control);
    service_free(daemon->service);
    return status;
}

static int serve(const struct invocation *invocation)
{
    /* Outside the loop, signals wait or go unheeded: none may kill a daemon that seems ready. */
    mask_signals(SIG_BLOCK);
    log_as_daemon();

    struct config *config = NULL;
    int status = cli_load_config(invocation, &config);
    if (status != EXIT_SUCCESS)
        return status;

    struct daemon daemon = {
        .abandoning = {.event = SERVICE_ABANDONING, .notify = on_abandoning},
        .stopped.run = on_stopped,
    };
    if (loop_init(&daemon.loop)) {
        status = start_and_run(&daemon, invocation, config);
        loop_destroy(&daemon.loop);
    } else {
        status = cli_failure("cannot make an event loop: %s", strerror(errno));
    }
    config_release(config);
    return status;
}

const struct command command_serve = {
    .name = "serve",
    .summary = "Run the daemon in the foreground",
    .options = TAKES(CONFIG) | TAKES(LISTEN) | TAKES_LIMITS,
    .run = serve,
};
