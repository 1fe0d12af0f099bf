#include "cli/options.h"

#include "base/spelling.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

/* In the order of the help. */
static const struct command commands[] = {
    {"serve", "Run the daemon in the foreground", command_serve,
     .options = TAKES(CONFIG) | TAKES(LISTEN) | TAKES_LIMITS},
    {"run", "Run one command behind a proxy of its own", command_run,
     .options = TAKES(CONFIG) | TAKES_LIMITS | TAKES(INSPECT) | TAKES(NO_INSPECT) | TAKES(QUIET),
     .operands = "-- COMMAND...", .least_operands = 1, .wraps_command = true},
    {"env", "Print the variables that send a shell's programs through the daemon", command_env,
     .options = TAKES(CONFIG) | TAKES(SHELL) | TAKES(UNSET)},
    {"check", "Validate the configuration and print the settings in effect, or those for HOST",
     command_check, .options = TAKES(CONFIG) | TAKES(LISTEN) | TAKES_LIMITS, .operands = "[HOST]",
     .most_operands = 1},
    {"status", "Show who runs, who waits, and why", command_status,
     .options = TAKES(CONFIG) | TAKES(JSON) | TAKES(WATCH) | TAKES(CALLS)},
    {"pause", "Start no more calls, to one host or to any", command_pass_on,
     .options = TAKES(CONFIG), .operands = "[HOST]", .most_operands = 1},
    {"resume", "End one host's pause, or every pause", command_pass_on, .options = TAKES(CONFIG),
     .operands = "[HOST]", .most_operands = 1},
    {"limit", "Change a host's limit, or the global one, until the next reload", command_limit,
     .options = TAKES(CONFIG), .operands = "[HOST] N", .least_operands = 1, .most_operands = 2},
    {"cancel", "End the waiting and running calls of one host, or of all", command_cancel,
     .options = TAKES(CONFIG) | TAKES(ALL), .operands = "[HOST]", .most_operands = 1},
    {"wait-idle", "Return once nothing runs or waits", command_wait_idle, .options = TAKES(CONFIG)},
    {"reload", "Make the daemon read its settings again, and report the result", command_pass_on,
     .options = TAKES(CONFIG)},
    {"ca", "Print the certificate that clients must trust for inspection", command_ca,
     .options = TAKES(CONFIG) | TAKES(BUNDLE)},
};

static const struct option_info {
    const char *name;
    char letter;
    const char *value;
    const char *help;
} options[OPTION_COUNT] = {
#define X(constant, name, letter, value, help) {name, letter, value, help},
    OPTIONS(X)
#undef X
};

enum {
    OPERAND = 1,        /* what getopt_long returns for one */
    FIRST_CODE = 0x100, /* of options without a letter */
};

/* The table above, as getopt_long wants it. */
struct syntax {
    char letters[sizeof "-:" + 2 * (size_t)OPTION_COUNT];
    struct option names[OPTION_COUNT + 1];
};

static int code_of(int id)
{
    return options[id].letter ? options[id].letter : FIRST_CODE + id;
}

/* OPTION_COUNT if there is none. */
static int id_of(int code)
{
    int id = 0;
    while (id < OPTION_COUNT && code_of(id) != code)
        id++;
    return id;
}

static void describe_syntax(struct syntax *syntax)
{
    /* Operands are returned in place, and errors are left to us. */
    *syntax = (struct syntax){.letters = "-:"};
    char *letter = syntax->letters + strlen(syntax->letters);
    for (int id = 0; id < OPTION_COUNT; id++) {
        int argument = options[id].value ? required_argument : no_argument;
        syntax->names[id] = (struct option){options[id].name, argument, NULL, code_of(id)};
        if (options[id].letter)
            *letter++ = options[id].letter;
        if (options[id].letter && options[id].value)
            *letter++ = ':';
    }
}

static bool takes_option(const struct command *command, int id)
{
    return (command->options | TAKES(HELP) | TAKES(VERSION)) & 1U << id;
}

static void take_option(struct invocation *invocation, int id, const char **listen)
{
    struct config_overrides *overrides = &invocation->overrides;
    const char **const values[OPTION_COUNT] = {
        [OPTION_CONFIG] = &invocation->config_path,
        [OPTION_MAX_REQUESTS] = &overrides->max_requests,
        [OPTION_MAX_REQUESTS_PER_HOST] = &overrides->max_requests_per_host,
        [OPTION_RATE_PER_HOST] = &overrides->rate_per_host,
        [OPTION_SHELL] = &invocation->shell,
    };
    invocation->given[id] = true;
    if (values[id])
        *values[id] = optarg;
    if (id != OPTION_LISTEN)
        return;
    overrides->listen = listen;
    while (*listen)
        listen++;
    *listen = optarg;
}

static int refuse_command(const char *word)
{
    struct guess guess = {.written = word};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        guess_consider(&guess, commands[i].name);
    if (guess.known)
        return cli_usage_error(NULL, "unknown command '%s'; did you mean %s?", word, guess.known);
    return cli_usage_error(NULL, "unknown command '%s'", word);
}

/* The first word that is no option names the command, unless it asks for help. */
static int take_word(struct invocation *invocation, char *word)
{
    if (invocation->command) {
        invocation->operands[invocation->operand_count++] = word;
        return EXIT_SUCCESS;
    }
    if (strcmp(word, options[OPTION_HELP].name) == 0) {
        invocation->given[OPTION_HELP] = true;
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, word) == 0)
            invocation->command = &commands[i];
    return invocation->command ? EXIT_SUCCESS : refuse_command(word);
}

static int refuse_unknown_option(const struct command *command, const char *word)
{
    char name[32];
    const char *start = word + strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    struct guess guess = {.written = name};
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!command || takes_option(command, id))
            guess_consider(&guess, options[id].name);
    }
    if (guess.known)
        return cli_usage_error(command, "unknown option '%s'; did you mean --%s?", word,
                               guess.known);
    return cli_usage_error(command, "unknown option '%s'", word);
}

static int refuse_option(const struct command *command, const char *word)
{
    int id = id_of(optopt);
    if (id == OPTION_COUNT)
        return refuse_unknown_option(command, word);
    if (options[id].value)
        return cli_usage_error(command, "%s needs a value (%s)", word, options[id].value);
    return cli_usage_error(command, "--%s takes no value", options[id].name);
}

static int check_fit(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    if (invocation->given[OPTION_HELP] || invocation->given[OPTION_VERSION])
        return EXIT_SUCCESS;
    if (!command)
        return cli_usage_error(NULL, "name a command, such as serve or run");

    for (int id = 0; id < OPTION_COUNT; id++) {
        if (invocation->given[id] && !takes_option(command, id))
            return cli_usage_error(command, "%s has no option --%s", command->name,
                                   options[id].name);
    }
    if (invocation->operand_count < command->least_operands)
        return cli_usage_error(command, "%s needs %s", command->name, command->operands);
    if (!command->wraps_command && invocation->operand_count > command->most_operands)
        return cli_usage_error(command, "unexpected operand '%s'",
                               invocation->operands[command->most_operands]);
    return EXIT_SUCCESS;
}

static bool reached_wrapped_command(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    return command && command->wraps_command && invocation->operand_count > 0;
}

int options_parse(int argc, char **argv, struct invocation *invocation)
{
    /* Two lists, of operands and of addresses; each has room for every argument and a NULL. */
    size_t room = (size_t)argc + 1;
    *invocation = (struct invocation){.operands = calloc(2 * room, sizeof(char *))};
    if (!invocation->operands)
        return cli_failure("out of memory");
    const char **listen = (const char **)invocation->operands + room;

    struct syntax syntax;
    describe_syntax(&syntax);
    int status = EXIT_SUCCESS;
    while (status == EXIT_SUCCESS && !reached_wrapped_command(invocation)) {
        const char *word = argv[optind];
        int code = getopt_long(argc, argv, syntax.letters, syntax.names, NULL);
        if (code == -1)
            break;
        if (code == OPERAND)
            status = take_word(invocation, optarg);
        else if (id_of(code) == OPTION_COUNT)
            status = refuse_option(invocation->command, word);
        else
            take_option(invocation, id_of(code), listen);
    }
    while (status == EXIT_SUCCESS && optind < argc)
        status = take_word(invocation, argv[optind++]);
    return status == EXIT_SUCCESS ? check_fit(invocation) : status;
}

void options_free(struct invocation *invocation)
{
    free(invocation->operands);
}

static void print_commands(void)
{
    puts("Usage: headgate COMMAND [OPTION]... [OPERAND]...\n"
         "A local HTTP proxy that keeps all programs, together, within each host's limits.\n"
         "\n"
         "Commands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-10s %s\n", commands[i].name, commands[i].summary);
    puts("\nSee 'headgate COMMAND --help', headgate(1) and headgate.conf(5).");
}

void options_print_help(const struct command *command)
{
    if (!command) {
        print_commands();
        return;
    }
    printf("Usage: headgate %s [OPTION]...%s%s\n%s.\n\nOptions:\n", command->name,
           command->operands ? " " : "", command->operands ? command->operands : "",
           command->summary);
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_info *option = &options[id];
        if (!takes_option(command, id))
            continue;
        char usage[64];
        snprintf(usage, sizeof usage, "--%s %s", option->name, option->value ? option->value : "");
        if (option->letter)
            printf("  -%c, %-26s %s\n", option->letter, usage, option->help);
        else
            printf("      %-26s %s\n", usage, option->help);
    }
}
