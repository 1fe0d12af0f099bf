/* headgate pause, resume, limit, cancel, wait-idle and reload: one order each to the daemon. */
#include "cli/ask.h"

#include <ctype.h>

int command_pass_on(const struct invocation *invocation)
{
    return tell_daemon(invocation, invocation->operands[0], 0);
}

int command_limit(const struct invocation *invocation)
{
    const char *number = invocation->operands[invocation->operand_count - 1];
    char *end = NULL;
    long long most = strtoll(number, &end, 10);
    if (!isdigit((unsigned char)*number) || *end || most < 1 || most > MOST_REQUESTS)
        return cli_usage_error(invocation->command,
                               "N must be a whole number from 1 to %d, not '%s'", MOST_REQUESTS,
                               number);
    return tell_daemon(invocation, invocation->operand_count > 1 ? invocation->operands[0] : NULL,
                       most);
}

int command_cancel(const struct invocation *invocation)
{
    if (invocation->given[OPTION_ALL] == (invocation->operand_count > 0))
        return cli_usage_error(invocation->command, "cancel needs either HOST or --all");
    return command_pass_on(invocation);
}

int command_wait_idle(const struct invocation *invocation)
{
    struct question question = {json_pack("{ss}", "order", "wait-idle"), .is_patient = true};
    SCOPED(buffer_free) struct buffer text = {0};
    return ask_daemon(invocation, question, &text);
}
