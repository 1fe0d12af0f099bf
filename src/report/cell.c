#include "report/cell.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

enum {
    WIDEST_COLUMN = 40
};

PRINTF_LIKE(1) static struct cell written(const char *format, ...)
{
    struct cell cell;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell.text, sizeof cell.text, format, arguments);
    va_end(arguments);
    return cell;
}

struct cell cell_text(const char *text)
{
    struct cell cell;
    text_escape(cell.text, sizeof cell.text, text, strlen(text));
    return cell;
}

struct cell cell_duration(nanos duration)
{
    if (duration < SECOND)
        return written("%dms", (int)(duration / MILLISECOND));
    if (duration < MINUTE)
        return written("%.1fs", to_seconds(duration));
    if (duration < HOUR)
        return written("%dm%02ds", (int)(duration / MINUTE), (int)(duration % MINUTE / SECOND));
    return written("%dh%02dm", (int)(duration / HOUR), (int)(duration % HOUR / MINUTE));
}

struct cell cell_size(uint64_t bytes)
{
    if (bytes < KIB)
        return written("%uB", (unsigned)bytes);
    const char *prefix = "KMGTPE";
    double size = (double)bytes / KIB;
    for (; size >= KIB; prefix++)
        size /= KIB;
    return written("%.1f%ciB", size, *prefix);
}

struct cell cell_rate(nanos interval)
{
    if (interval <= SECOND)
        return written("%.5g/s", (double)SECOND / (double)interval);
    if (interval <= MINUTE)
        return written("%.3g/min", (double)MINUTE / (double)interval);
    return written("%.3g/h", (double)HOUR / (double)interval);
}

int cell_widen(int width, const char *name)
{
    return MAX(width, (int)strnlen(name, WIDEST_COLUMN));
}
