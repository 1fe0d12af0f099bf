#include "cli/progress.h"

#include "cli/terminal.h"
#include "report/words.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define REDRAW_INTERVAL (250 * MILLISECOND)

enum {
    FEWEST_ROWS = 4
};

/* Frees a row below the cursor, whose column stays. */
#define MAKE_ROOM CURSOR_DOWN_OR_SCROLL CURSOR_UP
/* After a resize it is somewhere below the cursor. */
#define ERASE_OLD_LINE CURSOR_SAVE SCROLL_ALL_ROWS CURSOR_RESTORE ERASE_BELOW

/* A background job has no business on the screen, and a program that reads single keys, such as
 * an editor or a pager, expects all of it. */
static bool may_draw(int terminal, struct winsize *window)
{
    struct termios modes;
    return tcgetpgrp(terminal) == getpgrp() && tcgetattr(terminal, &modes) == 0 &&
           modes.c_lflag & ICANON && ioctl(terminal, TIOCGWINSZ, window) == 0 &&
           window->ws_row >= FEWEST_ROWS;
}

/* One write, so that the command's output cannot come between its parts. A terminal that is slow,
 * or stopped with Ctrl-S, misses a frame rather than holding up the proxy. */
static bool try_to_write(int terminal, const char *frame, size_t length)
{
    struct pollfd room = {.fd = terminal, .events = POLLOUT};
    return poll(&room, 1, 0) == 1 && write(terminal, frame, length) > 0;
}

static struct cell describe(struct progress_line *progress)
{
    struct totals totals = admission_totals(progress->service->admission);
    struct call_counts total = counters_total();
    struct sample now = {clock_now(), total.calls};
    struct sample then = progress->samples[progress->oldest];
    progress->samples[progress->oldest] = now;
    progress->oldest = (progress->oldest + 1) % PROGRESS_SAMPLES;

    return cell_printf(" headgate: %" PRIu64 " done, %u running, %u waiting, %.1f/s%s%s ",
                       total.calls, totals.running, totals.queued,
                       (double)(now.done - then.done) / to_seconds(now.time - then.time),
                       words_unless_none(total.errors, "failed").text, words_setbacks(&total).text);
}

static void on_redraw(struct ev_loop *ev UNUSED, ev_timer *timer, int events UNUSED)
{
    struct progress_line *progress = CONTAINER_OF(timer, struct progress_line, redraw);
    struct cell line = describe(progress);
    struct winsize window;
    if (!may_draw(progress->terminal, &window)) {
        progress_hide(progress);
        return;
    }

    const char *preparation = "";
    if (!progress->rows)
        preparation = MAKE_ROOM;
    else if (progress->rows != window.ws_row || progress->columns != window.ws_col)
        preparation = ERASE_OLD_LINE MAKE_ROOM;
    char frame[2 * sizeof line];
    int length =
        snprintf(frame, sizeof frame,
                 "%s" CURSOR_SAVE SCROLL_TO_ROW CURSOR_TO_ROW STYLE_PLAIN ERASE_LINE STYLE_INVERSE
                 "%.*s" STYLE_PLAIN CURSOR_RESTORE,
                 preparation, window.ws_row - 1, window.ws_row, window.ws_col - 1, line.text);
    if (try_to_write(progress->terminal, frame, (size_t)length)) {
        progress->rows = window.ws_row;
        progress->columns = window.ws_col;
    }
}

static void on_first_call(struct service_watch *watch, enum service_event event UNUSED)
{
    struct progress_line *progress = CONTAINER_OF(watch, struct progress_line, busy);
    service_unwatch(progress->service, watch);
    for (size_t i = 0; i < PROGRESS_SAMPLES; i++)
        progress->samples[i] = (struct sample){.time = clock_now()};
    ev_timer_again(progress->service->loop.ev, &progress->redraw);
}

void progress_start(struct progress_line *progress, struct service *service)
{
    const char *kind = getenv("TERM");
    if (!kind || !*kind || strcmp(kind, "dumb") == 0 || tcgetpgrp(STDERR_FILENO) < 0)
        return;
    /* Opened anew: making standard error non-blocking would do the same to the command's. */
    int terminal = open("/dev/tty", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal < 0)
        return;
    *progress = (struct progress_line){
        .service = service,
        .terminal = terminal,
        .busy = {SERVICE_BUSY, .notify = on_first_call},
    };
    ev_timer_init(&progress->redraw, on_redraw, 0, to_seconds(REDRAW_INTERVAL));
    service_watch(service, &progress->busy);
}

void progress_hide(struct progress_line *progress)
{
    if (!progress->rows)
        return;
    /* This one must not be missed, so it waits for the terminal. */
    dprintf(STDERR_FILENO,
            CURSOR_SAVE SCROLL_ALL_ROWS CURSOR_TO_ROW STYLE_PLAIN ERASE_LINE CURSOR_RESTORE,
            progress->rows);
    progress->rows = 0;
}

/* A row's worth of spaces wraps only if the cursor is not at the margin. */
static void end_open_line(int terminal)
{
    struct winsize window;
    if (may_draw(terminal, &window))
        dprintf(STDERR_FILENO, "%*s\r" ERASE_LINE, window.ws_col, "");
}

void progress_stop(struct progress_line *progress)
{
    if (!progress->service)
        return;
    progress_hide(progress);
    end_open_line(progress->terminal);
    service_unwatch(progress->service, &progress->busy);
    ev_timer_stop(progress->service->loop.ev, &progress->redraw);
    close(progress->terminal);
    progress->service = NULL;
}
