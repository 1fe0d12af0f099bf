#include "proxy/limit_times.h"

#include "base/duration.h"

#include <curl/curl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_WAIT (400 * 86400.0)
/* From the writing of a Date until it is read here. */
#define TRANSIT 0.25

static struct limit_time in_seconds(enum time_form form, double seconds, bool is_whole, nanos slack)
{
    double bounded = MAX(0, MIN(seconds, LONGEST_WAIT));
    return (struct limit_time){form, is_whole, llround(bounded * (double)SECOND), slack};
}

/* A Date tells only the second. While this machine's clock agrees with it, that tells the rest. */
static struct limit_time until(enum time_form form, double moment, struct origin_clock *clock)
{
    clock->calendar = clock->calendar ?: clock_read(CLOCK_REALTIME);
    double now = to_seconds(clock->calendar);
    const struct field *field = fields_find(clock->fields, "Date");
    double date = field ? (double)curl_getdate(field->value, NULL) : -1;
    bool agrees = date < 0 || (now >= date && now < date + 1 + TRANSIT);
    return in_seconds(form, moment - (agrees ? now : date), moment == floor(moment),
                      agrees ? 0 : SECOND);
}

/* Negative if the number is not a time of this century, in seconds or in thousandths of them. */
static double unix_time(double number)
{
    while (number >= 1e12)
        number /= 1000;
    return number >= 1e9 && number < 4.2e9 ? number : -1;
}

static double read_rfc_3339(const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    rest = rest && *rest && strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M", &parts) : NULL;
    double seconds = 0;
    if (rest && *rest == ':')
        rest = decimal_read(rest + 1, &seconds);
    if (rest && *rest && !strptime(rest, "%z", &parts))
        return -1;
    long east = parts.tm_gmtoff;
    return rest ? (double)(timegm(&parts) - east) + seconds : -1;
}

/* JavaScript adds the zone's name in parentheses. */
static double read_date(const char *text)
{
    char date[64];
    snprintf(date, sizeof date, "%.*s", (int)MIN(strcspn(text, "("), sizeof date - 1), text);
    char *zone = strstr(date, "GMT");
    if (zone && (zone[3] == '+' || zone[3] == '-'))
        memset(zone, ' ', strlen("GMT"));
    return (double)curl_getdate(date, NULL);
}

struct limit_time limit_time_read(const char *text, nanos unit, struct origin_clock *clock)
{
    double number = 0;
    const char *rest = decimal_read(text, &number);
    /* A comma is what joins a field that was sent twice. */
    if (rest && (!*rest || *rest == ',' || *rest == ';')) {
        bool is_whole = unit == SECOND && !memchr(text, '.', (size_t)(rest - text));
        if (number < 1e19 && unix_time(number) > 0)
            return until(TIME_MOMENT, unix_time(number), clock);
        return in_seconds(TIME_NUMBER, number * to_seconds(unit), is_whole, is_whole ? SECOND : 0);
    }
    if (rest && duration_parse(text, &number))
        return in_seconds(TIME_DURATION, number, false, 0);
    struct tm parts = {0};
    const char *end = strptime(text, "%H:%M:%S", &parts);
    if (end && !*end)
        return in_seconds(TIME_NUMBER, parts.tm_hour * 3600 + parts.tm_min * 60 + parts.tm_sec,
                          true, SECOND);
    if ((number = read_rfc_3339(text)) > 0)
        return until(TIME_RFC_3339, number, clock);
    number = read_date(text);
    return number > 0 ? until(TIME_MOMENT, number, clock) : (struct limit_time){0};
}
