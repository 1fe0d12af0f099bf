/* The command line: reading it, and explaining it. `commands` ends with NULL. */
#pragma once

#include "cli/command.h"

/*
 * Returns EXIT_SUCCESS, or says what is wrong and returns the exit status. After success there is
 * a command, unless --help or --version was given. Either way, call options_free.
 */
int options_parse(const struct command *const *commands, int argc, char **argv,
                  struct invocation *invocation);
void options_free(struct invocation *invocation);

void options_print_commands(const struct command *const *commands);
void options_print_help(const struct command *command);
