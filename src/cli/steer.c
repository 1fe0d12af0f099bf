/* headgate pause, resume, limit, cancel, wait-idle and reload: one order each to the daemon. */
#include "cli/ask.h"

#include <ctype.h>

static int pass_on(const struct invocation *invocation)
{
    return tell_daemon(invocation, invocation->operands[0], 0);
}

static int limit(const struct invocation *invocation)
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

static int cancel(const struct invocation *invocation)
{
    if (invocation->given[OPTION_ALL] == (invocation->operand_count > 0))
        return cli_usage_error(invocation->command, "cancel needs either HOST or --all");
    return pass_on(invocation);
}

static int wait_idle(const struct invocation *invocation)
{
    struct question question = {json_pack("{ss}", "order", "wait-idle"), .is_patient = true};
    SCOPED(buffer_free) struct buffer text = {0};
    return ask_daemon(invocation, question, &text);
}

const struct command command_pause = {
    .name = "pause",
    .summary = "Start no more calls, to one host or to any",
    .options = TAKES(CONFIG),
    .operands = "[HOST]",
    .most_operands = 1,
    .run = pass_on,
};

const struct command command_resume = {
    .name = "resume",
    .summary = "End one host's pause, or every pause",
    .options = TAKES(CONFIG),
    .operands = "[HOST]",
    .most_operands = 1,
    .run = pass_on,
};

const struct command command_limit = {
    .name = "limit",
    .summary = "Change a host's limit, or the global one, until the next reload",
    .options = TAKES(CONFIG),
    .operands = "[HOST] N",
    .least_operands = 1,
    .most_operands = 2,
    .run = limit,
};

const struct command command_cancel = {
    .name = "cancel",
    .summary = "End the waiting and running calls of one host, or of all",
    .options = TAKES(CONFIG) | TAKES(ALL),
    .operands = "[HOST]",
    .most_operands = 1,
    .run = cancel,
};

const struct command command_wait_idle = {
    .name = "wait-idle",
    .summary = "Return once nothing runs or waits",
    .options = TAKES(CONFIG),
    .run = wait_idle,
};

const struct command command_reload = {
    .name = "reload",
    .summary = "Make the daemon read its settings again, and report the result",
    .options = TAKES(CONFIG),
    .run = pass_on,
};
