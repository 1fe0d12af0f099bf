#include "base/log.h"
#include "cli/options.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* If one was left closed, a client's socket could take its number and be sent the log. The stand-in
 * cannot be written to, and a command that we start finds it closed. */
static void occupy_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
    }
}

static int carry_out(const struct invocation *invocation)
{
    if (invocation->given[OPTION_HELP])
        options_print_help(invocation->command);
    else if (invocation->given[OPTION_VERSION])
        puts(PACKAGE_STRING);
    else
        return invocation->command->run(invocation);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    occupy_standard_streams();
    struct invocation invocation;
    int status = options_parse(argc, argv, &invocation);
    if (status == EXIT_SUCCESS)
        status = carry_out(&invocation);
    options_free(&invocation);

    log_flush();
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_failure("cannot write to standard output: %s", strerror(errno));
    return status;
}
