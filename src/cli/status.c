/* headgate status. The daemon prints the table, which spares both sides a large JSON document. */
#include "cli/ask.h"
#include "cli/terminal.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Draws over the last frame, and leaves the terminal in no mode that an exit would have to undo. */
static void redraw(const struct buffer *text)
{
    struct winsize window = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    int room = window.ws_row > 2 ? window.ws_row - 2 : INT_MAX;

    fputs(CURSOR_HOME WRAP_OFF, stdout);
    const char *line = buffer_data(text);
    const char *end = line + buffer_size(text);
    int left_off = 0;
    for (const char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
         line = newline + 1) {
        if (room-- > 0)
            printf(ERASE_LINE "%.*s\n", (int)(newline - line), line);
        else
            left_off++;
    }
    if (left_off)
        printf(ERASE_LINE "(%d more below)\n", left_off);
    fputs(WRAP_ON ERASE_BELOW, stdout);
}

static int show_once(const struct invocation *invocation)
{
    const bool *given = invocation->given;
    json_t *order = json_pack("{ss sb sb}", "order", "status", "json", given[OPTION_JSON], "calls",
                              given[OPTION_CALLS]);
    SCOPED(buffer_free) struct buffer text = {0};
    int status = ask_daemon(invocation, (struct question){.order = order}, &text);
    bool repeats_table = given[OPTION_WATCH] && !given[OPTION_JSON];
    if (status == EXIT_SUCCESS && repeats_table && isatty(STDOUT_FILENO))
        redraw(&text);
    else if (status == EXIT_SUCCESS)
        printf("%.*s%s", (int)buffer_size(&text), buffer_data(&text), repeats_table ? "\n" : "");
    return status;
}

int command_status(const struct invocation *invocation)
{
    /* A frame goes out in one write, so that an interrupt cannot come between its modes. */
    static char frame[64 * KIB];
    setvbuf(stdout, frame, _IOFBF, sizeof frame);

    int status = show_once(invocation);
    while (status == EXIT_SUCCESS && invocation->given[OPTION_WATCH] && fflush(stdout) == 0) {
        sleep(1);
        status = show_once(invocation);
    }
    return status;
}
