#include "cli/command.h"

#include "base/log.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MESSAGE_SIZE = 2048
};

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list arguments)
{
    char message[MESSAGE_SIZE];
    char escaped[ESCAPED_SIZE(MESSAGE_SIZE)];
    vsnprintf(message, sizeof message, format, arguments);
    text_escape(escaped, sizeof escaped, message, strlen(message));
    if (stderr_is_journal())
        fprintf(stderr, "<%d>%s\n", LOG_ERR, escaped);
    else
        fprintf(stderr, "headgate: %s\n", escaped);
}

int cli_failure(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int cli_usage_error(const struct command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'headgate %s%s--help'.\n", command ? command->name : "",
            command ? " " : "");
    return EXIT_USAGE;
}

int cli_load_config(const struct invocation *invocation, struct config **config)
{
    struct config_error error;
    *config = config_load(invocation->config_path, &invocation->overrides, &error);
    if (*config)
        return EXIT_SUCCESS;
    return error.is_usage ? cli_usage_error(invocation->command, "%s", error.text)
                          : cli_failure("%s", error.text);
}
