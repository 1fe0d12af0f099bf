#include "report/units.h"

#include "base/common.h"

#include <stdarg.h>
#include <stdio.h>

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

PRINTF_LIKE(1) static struct quantity written(const char *format, ...)
{
    struct quantity quantity;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(quantity.text, sizeof quantity.text, format, arguments);
    va_end(arguments);
    return quantity;
}

struct quantity units_duration(nanos duration)
{
    if (duration < SECOND)
        return written("%dms", (int)(duration / MILLISECOND));
    if (duration < MINUTE)
        return written("%.1fs", to_seconds(duration));
    if (duration < HOUR)
        return written("%dm%02ds", (int)(duration / MINUTE), (int)(duration % MINUTE / SECOND));
    return written("%dh%02dm", (int)(duration / HOUR), (int)(duration % HOUR / MINUTE));
}

struct quantity units_size(uint64_t bytes)
{
    if (bytes < KIB)
        return written("%uB", (unsigned)bytes);
    const char *prefix = "KMGTPE";
    double size = (double)bytes / KIB;
    for (; size >= KIB; prefix++)
        size /= KIB;
    return written("%.1f%ciB", size, *prefix);
}

struct quantity units_rate(nanos interval)
{
    if (interval <= SECOND)
        return written("%.5g/s", (double)SECOND / (double)interval);
    if (interval <= MINUTE)
        return written("%.3g/min", (double)MINUTE / (double)interval);
    return written("%.3g/h", (double)HOUR / (double)interval);
}
