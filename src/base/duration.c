#include "base/duration.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define DAY 86400.0

/* Those of three letters or more may take a plural. A month and a year are their longest. */
static const struct {
    const char *names[4];
    double seconds;
} units[] = {
    {{"ns"}, 1e-9},
    {{"us"}, 1e-6},
    {{"ms", "msec", "millisecond"}, 1e-3},
    {{"s", "sec", "second"}, 1},
    {{"m", "min", "minute"}, 60},
    {{"h", "hr", "hrs", "hour"}, 3600},
    {{"d", "day"}, DAY},
    {{"w", "wk", "week"}, 7 * DAY},
    {{"mo", "month"}, 31 * DAY},
    {{"y", "yr", "year"}, 366 * DAY},
};

/* Not strtod, which also takes signs, "nan" and the "0x" of hexadecimal. */
const char *decimal_read(const char *text, double *number)
{
    const char *c = text;
    double divisor = 1;
    for (*number = 0; isdigit((unsigned char)*c); c++)
        *number = MIN(*number * 10 + (*c - '0'), 1e30);
    if (*c == '.' && isdigit((unsigned char)c[1]))
        for (c++; isdigit((unsigned char)*c); c++)
            if (divisor < 1e9) {
                *number = *number * 10 + (*c - '0');
                divisor *= 10;
            }
    *number /= divisor;
    return c > text ? c : NULL;
}

static double unit_named(const char *word, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        for (size_t j = 0; j < COUNT_OF(units[i].names) && units[i].names[j]; j++) {
            size_t own = strlen(units[i].names[j]);
            bool is_plural =
                own >= 3 && length == own + 1 && tolower((unsigned char)word[own]) == 's';
            if ((length == own || is_plural) && strncasecmp(word, units[i].names[j], own) == 0)
                return units[i].seconds;
        }
    }
    return 0;
}

bool duration_parse(const char *text, double *seconds)
{
    *seconds = 0;
    const char *c = text;
    do {
        double count = 0;
        const char *word = decimal_read(c, &count);
        if (!word && c > text)
            return false;
        count = word ? count : 1;
        word = word ? word + strspn(word, " ") : c;
        for (c = word; isalpha((unsigned char)*c);)
            c++;
        double unit = unit_named(word, (size_t)(c - word));
        if (unit <= 0)
            return false;
        *seconds += count * unit;
        c += strspn(c, " ");
    } while (*c);
    return true;
}
