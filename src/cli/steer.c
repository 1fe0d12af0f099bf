/* headgate pause, resume, limit, cancel, wait-idle and reload: one order each to the daemon. */
#include "base/text.h"
#include "cli/ask.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char *read_host(const char *text, char host[AUTHORITY_TEXT_SIZE])
{
    struct authority authority;
    if (strchr(text, '/'))
        return "give only the name, as 'headgate status' shows it";
    if (*text == '.' || strchr(text, '*'))
        return "patterns are for the settings; name one host, as 'headgate status' shows it";
    const char *fault = authority_parse(text, strlen(text), &authority);
    if (fault)
        return fault;
    if (authority_is_loopback(&authority) && !authority.port)
        return "on loopback each port is a host of its own, so add the port";
    authority_host(&authority, host);
    return NULL;
}

/* Gives an order about the host that the user wrote, or with NULL about all, and prints the
 * daemon's sentence. */
static int tell_daemon(const struct invocation *invocation, const char *host, long long limit)
{
    char canonical[AUTHORITY_TEXT_SIZE];
    const char *fault = host ? read_host(host, canonical) : NULL;
    if (fault)
        return cli_usage_error(invocation->command, "'%s' is not a host: %s", host, fault);

    json_t *order = json_pack("{ss ss* sI}", "order", invocation->command->name, "host",
                              host ? canonical : NULL, "limit", limit);
    SCOPED(buffer_free) struct buffer text = {0};
    int status = ask_daemon(invocation, (struct question){.order = order}, &text);
    if (status == EXIT_SUCCESS) {
        char sentence[ESCAPED_SIZE(sizeof(struct config_error))];
        text_escape(sentence, sizeof sentence, buffer_data(&text), buffer_size(&text));
        puts(sentence);
    }
    return status;
}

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
