/* headgate check: validates the configuration and prints what is in effect. Binds nothing. */
#include "cli/command.h"
#include "config/print.h"

#include <string.h>

int command_check(const struct invocation *invocation)
{
    const char *host = invocation->operands[0];
    struct authority target;
    if (host && strchr(host, '/'))
        return cli_usage_error(invocation->command, "HOST is a name or an address, not a URL");
    const char *problem = host ? authority_parse(host, strlen(host), &target) : NULL;
    if (problem)
        return cli_usage_error(invocation->command, "bad HOST: %s", problem);

    SCOPED(config_drop) struct config *config = NULL;
    int status = cli_load_config(invocation, &config);
    if (status != EXIT_SUCCESS)
        return status;
    if (host)
        config_print_host(config, &target, stdout);
    else
        config_print(config, stdout);
    return EXIT_SUCCESS;
}
