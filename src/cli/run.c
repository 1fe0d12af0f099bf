/* headgate run: a service that lives as long as one command. */
#include "base/log.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/environment.h"
#include "cli/progress.h"
#include "cli/trust.h"
#include "report/summary.h"

#include <errno.h>
#include <string.h>

/* For what the command sent just before it ended. */
#define LAST_CALLS (250 * MILLISECOND)

enum {
    PROXY_VARIABLES = 7
};

struct run {
    const struct invocation *invocation;
    struct loop loop;
    struct service *service;
    struct child child;
    struct progress_line progress;
    ev_timer last_calls;
    struct task stopped;
};

static void on_last_calls_over(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    service_stop_now(CONTAINER_OF(timer, struct run, last_calls)->service);
}

static void on_stopped(struct task *task)
{
    ev_break(CONTAINER_OF(task, struct run, stopped)->loop.ev, EVBREAK_ALL);
}

static void on_child(struct child *child, enum child_event event)
{
    struct run *run = CONTAINER_OF(child, struct run, child);
    if (event == CHILD_SUSPENDED) {
        progress_hide(&run->progress);
        return;
    }
    progress_stop(&run->progress);
    service_stop(run->service);
    loop_set_timer(&run->loop, &run->last_calls, LAST_CALLS);
}

static int start_command(struct run *run)
{
    char endpoint[ENDPOINT_TEXT_SIZE];
    char url[sizeof "http://" + ENDPOINT_TEXT_SIZE];
    stpcpy(stpcpy(url, "http://"), endpoint_format(service_endpoint(run->service), endpoint));

    struct variable changes[PROXY_VARIABLES + TRUST_VARIABLES + 1] = {
        {"http_proxy", url},
        {"HTTP_PROXY", url},
        {"https_proxy", url},
        {"HTTPS_PROXY", url},
        {"NODE_USE_ENV_PROXY", "1"},
        /* Those hosts bypass the parent, but not the limits. */
        {"no_proxy", NULL},
        {"NO_PROXY", NULL},
    };
    const struct ca *ca = service_ca(run->service);
    struct trust_paths paths;
    if (config_inspection(service_config(run->service)) == INSPECT_ALWAYS &&
        trust_prepare(ca, changes + PROXY_VARIABLES, &paths) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    char **environment = environment_with(changes);
    if (!environment)
        return cli_failure("out of memory");
    int status = child_start(&run->child, &run->loop, run->invocation->operands, environment);
    free(environment);
    return status;
}

/* EXIT_SUCCESS if the command ran, however it ended. */
static int serve_command(struct run *run, struct config *config)
{
    child_prepare(&run->child);
    struct config_error error;
    const struct service_options options = {.on_stopped = &run->stopped, .has_own_ca = true};
    run->service = service_start(&run->loop, config, &options, &error);
    if (!run->service)
        return cli_failure("%s", error.text);

    int status = start_command(run);
    if (status == EXIT_SUCCESS) {
        if (!run->invocation->given[OPTION_QUIET])
            progress_start(&run->progress, run->service);
        ev_init(&run->last_calls, on_last_calls_over);
        ev_run(run->loop.ev, 0);
    }
    service_free(run->service);
    return status;
}

static int load_and_serve(const struct invocation *invocation, struct run *run)
{
    struct invocation private = *invocation;
    private.overrides.listen = (const char *const[]){"127.0.0.1:0", NULL};
    private.overrides.is_private = true;
    private.overrides.inspect = invocation->given[OPTION_INSPECT] ? INSPECT_ALWAYS : INSPECT_AUTO;
    environment_read_parent(&private.overrides);

    struct config *config = NULL;
    int status = cli_load_config(&private, &config);
    if (status != EXIT_SUCCESS)
        return status;
    if (loop_init(&run->loop)) {
        status = serve_command(run, config);
        loop_destroy(&run->loop);
    } else {
        status = cli_failure("cannot make an event loop: %s", strerror(errno));
    }
    config_release(config);
    return status;
}

static int run_command(const struct invocation *invocation)
{
    bool quiet = invocation->given[OPTION_QUIET];
    log_set_threshold(quiet ? LOG_ERR : LOG_WARNING);
    nanos started = clock_now();
    struct run run = {
        .invocation = invocation,
        .child.notify = on_child,
        .stopped.run = on_stopped,
    };

    int status = load_and_serve(invocation, &run);
    if (status != EXIT_SUCCESS)
        return status;
    log_flush();
    if (!quiet)
        summary_print(stderr, clock_now() - started);
    return child_share_fate(&run.child);
}

const struct command command_run = {
    .name = "run",
    .summary = "Run one command behind a proxy of its own",
    .options = TAKES(CONFIG) | TAKES_LIMITS | TAKES(INSPECT) | TAKES(QUIET),
    .operands = "-- COMMAND...",
    .least_operands = 1,
    .wraps_command = true,
    .run = run_command,
};
