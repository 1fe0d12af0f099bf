/* What every command is given, and what it returns: an exit status. */
#pragma once

#include "config/config.h"

#include <stdlib.h> /* EXIT_SUCCESS, EXIT_FAILURE */

enum {
    EXIT_USAGE = 2
};

/* The constant, the long name, the letter, the value's name if it takes one, and the help. */
#define OPTIONS(X)                                                                                 \
    X(CONFIG, "config", 'c', "FILE", "read this configuration file")                               \
    X(LISTEN, "listen", 0, "ADDR", "listen on this address and port; may be repeated")             \
    X(MAX_REQUESTS, "max-requests", 0, "N", "run at most N calls at once")                         \
    X(MAX_REQUESTS_PER_HOST, "max-requests-per-host", 0, "N", "and at most N to any one host")     \
    X(RATE_PER_HOST, "rate-per-host", 0, "RATE", "pace each host's calls: 10/s, 30/min, 500/h")    \
    X(INSPECT, "inspect", 0, NULL, "look inside HTTPS, to count its requests exactly")             \
    X(NO_INSPECT, "no-inspect", 0, NULL,                                                           \
      "leave every tunnel opaque and every trust variable alone")                                  \
    X(QUIET, "quiet", 'q', NULL, "show no progress and no summary")                                \
    X(JSON, "json", 0, NULL, "print JSON, for scripts")                                            \
    X(WATCH, "watch", 0, NULL, "keep redrawing")                                                   \
    X(CALLS, "calls", 0, NULL, "list single calls with their clients")                             \
    X(ALL, "all", 0, NULL, "every host's calls")                                                   \
    X(BUNDLE, "bundle", 0, NULL, "add the system's root certificates")                             \
    X(SHELL, "shell", 0, "SHELL", "write for sh, the default, or for fish")                        \
    X(UNSET, "unset", 0, NULL, "put the variables back as they were")                              \
    X(HELP, "help", 'h', NULL, "print this help")                                                  \
    X(VERSION, "version", 'V', NULL, "print the version")

enum option_id {
#define X(constant, name, letter, value, help) OPTION_##constant,
    OPTIONS(X)
#undef X
    OPTION_COUNT
};

#define TAKES(constant) (1U << OPTION_##constant)
#define TAKES_LIMITS (TAKES(MAX_REQUESTS) | TAKES(MAX_REQUESTS_PER_HOST) | TAKES(RATE_PER_HOST))

struct invocation {
    const struct command *command;
    const char *config_path; /* NULL without -c */
    const char *shell;       /* NULL without --shell */
    struct config_overrides overrides;
    bool given[OPTION_COUNT];
    char **operands; /* ends with NULL */
    int operand_count;
};

typedef int command_function(const struct invocation *invocation);

struct command {
    const char *name;
    const char *summary;
    command_function *run;
    unsigned options;     /* TAKES(...); --help and --version are implied */
    bool wraps_command;   /* all from the first operand on is another program's */
    const char *operands; /* as the help shows them; NULL if there are none */
    int least_operands, most_operands;
};

/* Each is in the file of its name; options.c has the table of commands. */
command_function command_ca, command_check, command_env, command_run, command_serve, command_status;
/* In steer.c. The first sends the command's name and its host, if any, as they are. */
command_function command_pass_on, command_limit, command_cancel, command_wait_idle;

/* These print one line on standard error, with others' text escaped, and return the status. */
int cli_failure(const char *format, ...) PRINTF_LIKE(1);
int cli_usage_error(const struct command *command, const char *format, ...) PRINTF_LIKE(2);

/* Loads the file with the flags laid over it. Otherwise says why, and returns the exit status. */
int cli_load_config(const struct invocation *invocation, struct config **config);
