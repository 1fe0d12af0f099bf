/* The settings. A loaded config never changes, so any thread that holds a reference may read it. */
#pragma once

#include "base/authority.h"
#include "base/clock.h"
#include "config/host_policy.h"

#include <stdatomic.h>

enum {
    MOST_REQUESTS = 1000000, /* the highest that any max_requests may be */
    MOST_LISTENERS = 64,
};

struct listener_config {
    struct endpoint endpoint; /* port 0 stands for a free port */
    bool optional;            /* a default that a machine without IPv6 may lack */
    bool unlimited;
    int priority;
    uint8_t level; /* the priority's rank, below PRIORITY_LEVELS; higher goes first */
};

struct config {
    atomic_uint references;
    unsigned generation; /* above 0, and different for each config that is loaded */
    struct arena *arena; /* owns all that the config points to */
    char *path;          /* NULL if no file was read */

    struct listener_config listeners[MOST_LISTENERS];
    size_t listener_count;
    bool listen_is_default; /* neither the file nor a flag names a listener */

    unsigned max_requests;
    unsigned max_requests_per_host;
    unsigned max_queued;
    unsigned workers; /* 0: one per CPU */
    nanos queue_timeout;
    nanos max_pause;
    nanos exit_on_idle;
    char *control_socket;
    char *access_log;

    struct {
        nanos connect, idle, request_head, drain, turn;
    } timeouts;

    struct {
        struct host_rule *list;         /* as written */
        struct pattern_set *by_pattern; /* for each pattern, all that the rules say of it */
        struct host_group *groups;
        struct host_policy defaults;
    } hosts;

    struct {
        char *proxy; /* http:// or socks5h://, always with a port; may hold a password */
        char *http_parent, *https_parent; /* that, or the environment's for each scheme */
        struct pattern_set *no_proxy;
        char *ca_file;
    } upstream;

    struct {
        struct pattern_set *clients, *allow, *deny;
        char *password_file;
        struct passwords *passwords;
    } access;

    struct {
        char *ca_dir;
        bool is_off; /* by a flag, whatever the rules say */
    } inspect;

    struct {
        char *url; /* may hold a password */
        nanos lease;
    } fleet;
};

/* What the command line and the environment put in place of the file's settings. */
struct config_overrides {
    const char *const *listen; /* ends with NULL */
    const char *max_requests;
    const char *max_requests_per_host;
    const char *rate_per_host;
    enum inspection inspect; /* ALWAYS spares the hosts that a rule exempts; NEVER spares all */

    /* As the environment writes them; used only if the file names no parent. */
    const char *http_proxy, *https_proxy;
    const char *no_proxy;

    bool is_private; /* ignore what only the daemon can use, such as listen */
    /* For the daemon's clients: read only control_socket and inspect. They must find the daemon
     * also when another setting is wrong, or names a file that they may not read. */
    bool only_for_clients;
};

struct config_error {
    char text[1024]; /* "FILE:LINE: cause" */
    bool is_usage;   /* the fault is in a flag */
};

/* Writes the error's text, and returns false. */
bool config_fail(struct config_error *error, const char *format, ...) PRINTF_LIKE(2);

/* With `path` NULL, looks in the usual places. Returns one reference, or NULL and the error. */
struct config *config_load(const char *path, const struct config_overrides *overrides,
                           struct config_error *error);
struct config *config_hold(struct config *config);
void config_release(struct config *config);

/* For SCOPED. */
static inline void config_drop(struct config **config)
{
    config_release(*config);
}

/* `host` is as authority_host writes it. Strings in the result live as long as the config. */
struct host_policy config_host_policy(const struct config *config, const char *host);

/* The most that any host is inspected. */
enum inspection config_inspection(const struct config *config);
/* As --no-inspect does; only before another thread reads the config. */
void config_turn_off_inspection(struct config *config);

/* The entry for the address that a listener is bound to, or one with the defaults. */
struct listener_config config_listener(const struct config *config, const struct endpoint *bound);

/* The URL of the proxy through which this target is reached, or NULL to go directly. */
const char *config_parent_for(const struct config *config, const struct authority *target,
                              bool is_https);

enum {
    SETTING_NAMES_SIZE = 256
};

/* Whether settings differ that only a restart applies. If so `names` is like "workers, fleet.url".
 */
bool config_needs_restart(const struct config *running, const struct config *loaded,
                          char names[SETTING_NAMES_SIZE]);
