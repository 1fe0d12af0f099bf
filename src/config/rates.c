/* The values of `rate` and `quota`: so many calls in a period. */
#include "config/values.h"

#include "base/duration.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MOST_STARTS 1e9

static const struct {
    const char *name;
    nanos length;
} periods[] = {{"s", SECOND}, {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {"day", 86400 * SECOND}};

/* What follows the first of these words that the text begins with, or NULL. */
static const char *after_any(const char *text, const char *const *words)
{
    for (; *words; words++) {
        if (strncasecmp(text, *words, strlen(*words)) == 0) {
            text += strlen(*words);
            return text + strspn(text, " ");
        }
    }
    return NULL;
}

/* As in "10/s", "100/15min", "10r/s", "5,000 requests per hour" and "60 rpm". */
static bool parse(const char *text, double *count, double *seconds)
{
    static const char *const nouns[] = {"requests", "request", "reqs", "req", "calls",
                                        "call",     "queries", "r",    "q",   NULL};
    static const char *const links[] = {"/", "per ", "every ", "p", NULL};
    static const char digits[] = "0123456789";
    char *end = NULL;
    *count = strtod(text, &end);
    /* The comma in "0,500" is a decimal one, and to skip it would allow a thousand times more. */
    bool has_thousands = *text != '0' && end - text <= 3 && text + strspn(text, digits) == end;
    for (double more; has_thousands && *end == ',' && strspn(end + 1, digits) == 3; end += 4)
        *count = *count * 1000 + (decimal_read(end + 1, &more) ? more : 0);
    const char *rest = end + strspn(end, " ");
    rest = after_any(after_any(rest, nouns) ?: rest, links);
    return rest && *count > 0 && duration_parse(rest, seconds) && *seconds > 0;
}

static bool is_none(const char *text)
{
    return text && strcmp(text, "none") == 0;
}

static bool read_rate(const struct reading *reading)
{
    const char *text = config_setting_get_string(reading->node);
    double count = 1;
    double seconds = 0;
    if (!is_none(text) && !(text && parse(text, &count, &seconds)))
        return reading_fail(
            reading,
            "must be a rate above zero such as \"10/s\", \"30/min\" or \"100/15min\", or \"none\"");
    if (seconds > 0 &&
        (seconds / count < reading->setting->least || seconds / count > reading->setting->most))
        return reading_fail(reading, "must be from one a year to %.0f/s",
                            1 / reading->setting->least);
    /* Rounded up, so that the rate is never passed. */
    *(nanos *)reading->field = (nanos)ceil(round(seconds * (double)SECOND) / count);
    return true;
}

static void print_quota(struct quota_rule quota, FILE *out)
{
    size_t i = COUNT_OF(periods) - 1;
    while (i > 0 && quota.span % periods[i].length)
        i--;
    fprintf(out, "\"%ju/", (uintmax_t)quota.starts);
    if (quota.span % periods[i].length)
        fprintf(out, "%.9f", to_seconds(quota.span));
    else if (quota.span != periods[i].length)
        fprintf(out, "%jd", (intmax_t)(quota.span / periods[i].length));
    fprintf(out, "%s\"", periods[i].name);
}

static void print_rate(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    nanos interval = *(const nanos *)field;
    if (interval == 0) {
        fputs("\"none\"", out);
        return;
    }
    /* In the shortest period in which a whole number gives this interval. */
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        double count = round((double)periods[i].length / (double)interval);
        if (count > 0 && (nanos)ceil((double)periods[i].length / count) == interval) {
            print_quota((struct quota_rule){(uint64_t)count, periods[i].length}, out);
            return;
        }
    }
    if (interval % SECOND)
        fprintf(out, "\"%.9g/s\"", 1 / to_seconds(interval));
    else
        print_quota((struct quota_rule){1, interval}, out);
}

const struct setting_type rate_type = {sizeof(nanos), .read = read_rate, .print = print_rate};

/* Without room for it, it makes the last one as strict as both, and returns false. */
static bool add_quota(struct quotas *quotas, struct quota_rule quota)
{
    struct quota_rule *last = &quotas->at[MOST_QUOTAS - 1];
    struct quota_rule *place = quotas->at;
    while (place < last && place->starts && place->span < quota.span)
        place++;
    bool is_twin = place->span == quota.span;
    if (is_twin || last->starts) {
        place = is_twin ? place : last;
        *place =
            (struct quota_rule){MIN(place->starts, quota.starts), MAX(place->span, quota.span)};
        return is_twin;
    }
    memmove(place + 1, place, (size_t)(last - place) * sizeof *place);
    *place = quota;
    return true;
}

static bool read_quota(const struct reading *reading)
{
    const char *text = config_setting_get_string(reading->node);
    double count = 0;
    double seconds = 0;
    if (is_none(text))
        return true;
    if (!text || !parse(text, &count, &seconds) || count != floor(count) || count > MOST_STARTS)
        return reading_fail(reading, "must be a whole number of calls in a period, such as "
                                     "\"1000/day\" or \"100/15min\", a list of those, or \"none\"");
    if (seconds < reading->setting->least || seconds > reading->setting->most)
        return reading_fail(reading, "the period must be from a millisecond to a year");
    struct quota_rule quota = {(uint64_t)count, llround(seconds * (double)SECOND)};
    return add_quota(reading->field, quota) ||
           reading_fail(reading, "may have at most %d periods", MOST_QUOTAS);
}

static void print_quotas(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    const struct quotas *quotas = field;
    for (size_t i = 0; i < MOST_QUOTAS && quotas->at[i].starts; i++) {
        fputs(i ? ", " : "[ ", out);
        print_quota(quotas->at[i], out);
    }
    fputs(quotas->at[0].starts ? " ]" : "\"none\"", out);
}

static void join_quotas(void *field, const void *other)
{
    const struct quotas *more = other;
    for (size_t i = 0; i < MOST_QUOTAS && more->at[i].starts; i++)
        add_quota(field, more->at[i]);
}

const struct setting_type quotas_type = {sizeof(struct quotas), .takes_list = true,
                                         .read = read_quota, .print = print_quotas,
                                         .join = join_quotas};
