#include "report/cell.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

enum {
    WIDEST_COLUMN = 40
};

struct cell cell_printf(const char *format, ...)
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

struct cell cell_count(uint64_t count, const char *noun)
{
    return cell_printf("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct cell cell_duration(nanos duration)
{
    if (duration < SECOND)
        return cell_printf("%dms", (int)(duration / MILLISECOND));
    if (duration < MINUTE)
        return cell_printf("%.1fs", to_seconds(duration));
    if (duration < HOUR)
        return cell_printf("%dm%02ds", (int)(duration / MINUTE), (int)(duration % MINUTE / SECOND));
    return cell_printf("%dh%02dm", (int)(duration / HOUR), (int)(duration % HOUR / MINUTE));
}

struct cell cell_size(uint64_t bytes)
{
    if (bytes < KIB)
        return cell_printf("%uB", (unsigned)bytes);
    const char *prefix = "KMGTPE";
    double size = (double)bytes / KIB;
    for (; size >= KIB; prefix++)
        size /= KIB;
    return cell_printf("%.1f%ciB", size, *prefix);
}

struct cell cell_rate(nanos interval)
{
    if (interval <= SECOND)
        return cell_printf("%.5g/s", (double)SECOND / (double)interval);
    if (interval <= MINUTE)
        return cell_printf("%.3g/min", (double)MINUTE / (double)interval);
    return cell_printf("%.3g/h", (double)HOUR / (double)interval);
}

int cell_widen(int width, const char *name)
{
    return MAX(width, (int)strnlen(name, WIDEST_COLUMN));
}
