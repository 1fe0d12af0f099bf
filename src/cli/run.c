/* headgate run: a service that lives as long as one command. */
#include "base/log.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/environment.h"
#include "cli/progress.h"
#include "cli/trust.h"
#include "report/summary.h"
#include "service/publication.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* For what the command sent just before it ended. */
#define LAST_CALLS (250 * MILLISECOND)

enum {
    SCRIPT_WORDS = 3, /* as in "sh -e build.sh" */
    LARGEST_SCRIPT = 64 * KIB,
};

struct run {
    const struct invocation *invocation;
    struct client_folder folder;
    bool has_folder;
    char origin_roots[PATH_MAX];
    char node_script[PATH_MAX];
    struct service service;
    struct child child;
    struct progress_line progress;
    ev_timer last_calls;
};

static void on_last_calls_over(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    service_stop_now(&CONTAINER_OF(timer, struct run, last_calls)->service);
}

static void on_child(struct child *child, enum child_event event)
{
    struct run *run = CONTAINER_OF(child, struct run, child);
    if (event == CHILD_SUSPENDED) {
        progress_hide(&run->progress);
        return;
    }
    progress_stop(&run->progress);
    service_stop(&run->service);
    loop_set_timer(&run->service.loop, &run->last_calls, LAST_CALLS);
}

/* Node before 22.17 would then be refused the script, and fail. */
static bool restricts_node(const char *options)
{
    static const char *const flags[] = {"--permission", "--experimental-permission"};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        for (const char *at = options; (at = strstr(at, flags[i])); at++)
            if (strchr(" \t\n\"'", at[strlen(flags[i])]))
                return true;
    return false;
}

/* Whether the word names a script that starts Node in that way. */
static bool script_restricts_node(const char *word)
{
    struct stat status;
    SCOPED(buffer_free) struct buffer text = {0};
    if (stat(word, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > LARGEST_SCRIPT ||
        (!(status.st_mode & S_IXUSR) && fnmatch("*.sh", word, 0) != 0) ||
        text_file_read(word, &text))
        return false;
    for (char *rest = buffer_data(&text), *line = NULL; (line = strsep(&rest, "\n"));)
        if (restricts_node(strstr(line, "node ") ?: ""))
            return true;
    return false;
}

/* The preload learns the port from its name. */
static void preload_node(struct run *run, struct changes *changes)
{
    static const unsigned char script[] = {
#include "src/cli/node_preload.js.inc"
    };
    char **words = run->invocation->operands;
    for (size_t i = 0; words[i]; i++)
        if (restricts_node(words[i]) || restricts_node(getenv("NODE_OPTIONS") ?: "") ||
            (i < SCRIPT_WORDS && script_restricts_node(words[i])))
            return;

    struct client_file file = {0};
    char *path = run->node_script;
    snprintf(file.name, sizeof file.name, "proxy-%u.cjs",
             listeners_first(&run->service.listeners)->port);
    const char *problem = client_folder_put(&run->folder, file, script, sizeof script, path);
    if (problem)
        log_line(LOG_WARNING, "Node 20 may bypass the proxy: %s: %s", path, problem);
    else
        changes_append(changes, "NODE_OPTIONS", ' ', "--require \"%s\"", path);
}

static void give_trust(const struct run *run, struct changes *changes)
{
    SCOPED(buffer_free) struct buffer ca = {0};
    bool has_ca = publication_export_ca(&run->service, &ca);
    const struct trust trust = {buffer_data(&ca),
                                config_inspection(run->service.config) == INSPECT_ALWAYS,
                                &run->folder, changes, .is_for_one_command = true};
    changes->lacked_memory |= !has_ca && trust.is_asked_for;
    if (!has_ca || !trust_give(&trust, listeners_first(&run->service.listeners), NULL))
        config_turn_off_inspection(run->service.config); /* no client has been accepted yet */
}

static int start_command(struct run *run)
{
    char endpoint[ENDPOINT_TEXT_SIZE];
    char url[sizeof "http://" + ENDPOINT_TEXT_SIZE];
    stpcpy(stpcpy(url, "http://"),
           endpoint_format(listeners_first(&run->service.listeners), endpoint));

    /* The hosts in no_proxy bypass the parent, but not the limits. */
    SCOPED(changes_free) struct changes changes = {0};
    changes_set_proxy(&changes, url, url, NULL);
    if (run->has_folder) {
        preload_node(run, &changes);
        give_trust(run, &changes);
    }
    char **environment = environment_with(&changes);
    int status = environment ? child_start(&run->child, &run->service.loop,
                                           run->invocation->operands, environment)
                             : cli_failure("out of memory");
    free(environment);
    return status;
}

/* EXIT_SUCCESS if the command ran, however it ended. */
static int serve_command(struct run *run, struct config *config)
{
    struct config_error error;
    if (!service_start(&run->service, config, &(struct service_options){.has_own_ca = true},
                       &error))
        return cli_failure("%s", error.text);

    int status = start_command(run);
    if (status == EXIT_SUCCESS) {
        if (run->has_folder)
            client_folder_sweep(&run->folder); /* while the command starts */
        if (!run->invocation->given[OPTION_QUIET])
            progress_start(&run->progress, &run->service);
        ev_init(&run->last_calls, on_last_calls_over);
        ev_run(run->service.loop.ev, 0);
    }
    service_free(&run->service);
    return status;
}

static int load_and_serve(const struct invocation *invocation, struct run *run)
{
    struct invocation own = *invocation;
    own.overrides.listen = (const char *const[]){"127.0.0.1:0", NULL};
    own.overrides.is_private = true;
    if (invocation->given[OPTION_INSPECT])
        own.overrides.inspect = INSPECT_ALWAYS;
    else if (invocation->given[OPTION_NO_INSPECT] || !run->has_folder)
        own.overrides.inspect = INSPECT_NEVER;
    environment_read_parent(&own.overrides);

    SCOPED(config_drop) struct config *config = NULL;
    int status = cli_load_config(&own, &config);
    if (status != EXIT_SUCCESS)
        return status;
    /* Under automatic inspection an origin that does not verify is left to its client. */
    if (config_inspection(config) == INSPECT_ALWAYS &&
        trust_gather_roots(&run->folder, config->upstream.ca_file, run->origin_roots))
        config->upstream.ca_file = run->origin_roots;
    return serve_command(run, config);
}

static int serve_with_folder(const struct invocation *invocation, struct run *run)
{
    child_prepare(&run->child); /* or a signal would leave the folder behind */
    run->has_folder = client_folder_make_temporary(&run->folder);
    if (!run->has_folder && invocation->given[OPTION_INSPECT])
        return cli_failure("cannot make a folder for the CA in /tmp: %s", strerror(errno));
    if (!run->has_folder)
        log_line(LOG_WARNING, "every tunnel stays opaque: cannot make a folder in /tmp: %s",
                 strerror(errno));
    int status = load_and_serve(invocation, run);
    /* Processes that stay still name the files. Without them their programs would fail, or trust
     * what another user puts there. But Node is to find no proxy that has gone. */
    if (run->has_folder && child_left_processes())
        (void)!truncate(run->node_script, 0);
    else if (run->has_folder)
        client_folder_remove(&run->folder);
    return status;
}

int command_run(const struct invocation *invocation)
{
    if (invocation->given[OPTION_INSPECT] && invocation->given[OPTION_NO_INSPECT])
        return cli_usage_error(invocation->command, "choose --inspect or --no-inspect");
    bool quiet = invocation->given[OPTION_QUIET];
    log_set_threshold(quiet ? LOG_ERR : LOG_WARNING);
    nanos started = clock_now();
    struct run run = {
        .invocation = invocation,
        .child.notify = on_child,
    };

    int status = serve_with_folder(invocation, &run);
    if (status != EXIT_SUCCESS)
        return status;
    log_flush();
    if (!quiet)
        summary_print(stderr, clock_now() - started);
    return child_share_fate(&run.child);
}
