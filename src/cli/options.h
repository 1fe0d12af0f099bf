/* The command line: reading it, and explaining it. */
#pragma once

#include "cli/command.h"

/*
 * Returns EXIT_SUCCESS, or says what is wrong and returns the exit status. After success there is
 * a command, unless --help or --version was given. Either way, call options_free.
 */
int options_parse(int argc, char **argv, struct invocation *invocation);
void options_free(struct invocation *invocation);

/* With NULL, lists the commands. */
void options_print_help(const struct command *command);
