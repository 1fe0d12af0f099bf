#include "base/log.h"
#include "cli/options.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* In the order of the help. */
static const struct command *const commands[] = {
    &command_check,
    NULL,
};

static int carry_out(const struct invocation *invocation)
{
    if (invocation->given[OPTION_HELP] && invocation->command)
        options_print_help(invocation->command);
    else if (invocation->given[OPTION_HELP])
        options_print_commands(commands);
    else if (invocation->given[OPTION_VERSION])
        puts(PACKAGE_STRING);
    else
        return invocation->command->run(invocation);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct invocation invocation;
    int status = options_parse(commands, argc, argv, &invocation);
    if (status == EXIT_SUCCESS)
        status = carry_out(&invocation);
    options_free(&invocation);

    log_flush();
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_failure("cannot write to standard output: %s", strerror(errno));
    return status;
}
