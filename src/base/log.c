#include "base/log.h"

#include "base/spool.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define THROTTLE_INTERVAL (200 * MILLISECOND)
#define FLUSH_PATIENCE (500 * MILLISECOND)

enum {
    MESSAGE_SIZE = 1280,
    LINE_SIZE = 2048,
    THROTTLE_BURST = 20,
};

static enum {
    STYLE_COMMAND,
    STYLE_TIMED,
    STYLE_JOURNAL,
} style;

static int threshold = LOG_INFO;
static struct spool spool = SPOOL_INITIALIZER(STDERR_FILENO, 128 * KIB);

/* The variable is inherited, so it counts only if it names this very stream: systemd.exec(5). */
bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat file;
    if (!stream || fstat(STDERR_FILENO, &file) != 0)
        return false;
    char identity[64];
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    return strcmp(stream, identity) == 0;
}

void log_as_daemon(void)
{
    tzset();
    style = stderr_is_journal() ? STYLE_JOURNAL : STYLE_TIMED;
}

void log_set_threshold(int priority)
{
    threshold = priority;
}

static size_t format_prefix(char line[LINE_SIZE], int priority)
{
    if (style == STYLE_JOURNAL)
        return (size_t)snprintf(line, LINE_SIZE, "<%d>", priority);

    char origin[32] = "headgate:";
    time_t now = time(NULL);
    struct tm local;
    if (style == STYLE_TIMED && localtime_r(&now, &local))
        strftime(origin, sizeof origin, "%F %T", &local);

    const char *severity = "";
    if (priority <= LOG_WARNING)
        severity = priority == LOG_WARNING ? "warning: " : "error: ";
    return (size_t)snprintf(line, LINE_SIZE, "%s %s", origin, severity);
}

static bool spool_message(int priority, const char *message)
{
    char line[LINE_SIZE];
    size_t length = format_prefix(line, priority);
    length += text_escape(line + length, sizeof line - length, message, strlen(message));
    line[length++] = '\n';
    return spool_write(&spool, line, length);
}

static void own_up_to_losses(void)
{
    uint64_t lost = atomic_exchange(&spool.dropped, 0);
    if (lost == 0)
        return;
    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message, "%ju lines of this log could not be written",
             (uintmax_t)lost);
    /* If this line is dropped in its turn, that has been counted as one. */
    if (!spool_message(LOG_WARNING, message))
        spool.dropped += lost - 1;
}

__attribute__((format(printf, 3, 0))) static void
log_formatted(int priority, unsigned skipped, const char *format, va_list arguments)
{
    if (priority > threshold)
        return;
    char message[MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    size_t length = strlen(message);
    if (skipped > 0)
        snprintf(message + length, sizeof message - length, " (and %u more like it)", skipped);
    if (spool_message(priority, message))
        own_up_to_losses();
}

void log_line(int priority, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_formatted(priority, 0, format, arguments);
    va_end(arguments);
}

/* Each line moves `next_at` on by one interval; it may run a burst's worth ahead of the clock. */
static bool throttle_admits(struct log_throttle *throttle)
{
    nanos now = clock_now();
    nanos next_at = throttle->next_at;
    return next_at - now < THROTTLE_BURST * THROTTLE_INTERVAL &&
           atomic_compare_exchange_strong(&throttle->next_at, &next_at,
                                          MAX(next_at, now) + THROTTLE_INTERVAL);
}

void log_throttled(struct log_throttle *throttle, int priority, const char *format, ...)
{
    if (!throttle_admits(throttle)) {
        throttle->skipped++;
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    log_formatted(priority, atomic_exchange(&throttle->skipped, 0), format, arguments);
    va_end(arguments);
}

void log_flush(void)
{
    spool_flush(&spool, FLUSH_PATIENCE);
}
