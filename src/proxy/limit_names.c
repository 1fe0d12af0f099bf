#include "proxy/limit_names.h"

#include "dispatch/hash.h"

#include <ctype.h>

enum {
    LONGEST_NAME = 80
};

#define HOUR (3600 * SECOND)

static const struct word {
    const char *text;
    enum limit_role role;
    nanos period;
} words[] = {
    {"remaining", .role = ROLE_LEFT},
    {"remain", .role = ROLE_LEFT},
    {"left", .role = ROLE_LEFT},
    {"available", .role = ROLE_LEFT},
    {"used", .role = ROLE_USED},
    {"usage", .role = ROLE_USED},
    {"count", .role = ROLE_USED},
    {"reset", .role = ROLE_RESET},
    {"resets", .role = ROLE_RESET},
    {"expiry", .role = ROLE_RESET},
    {"interval", .role = ROLE_PERIOD},
    {"window", .role = ROLE_PERIOD},
    {"period", .role = ROLE_PERIOD},
    {"retry", .role = ROLE_WAIT},
    {"retryafter", .role = ROLE_WAIT},
    {"wait", .role = ROLE_WAIT},
    {"bucket", .role = ROLE_BUCKET},
    {"resource", .role = ROLE_BUCKET},
    {"scope", .role = ROLE_SCOPE},
    {"global", .role = ROLE_GLOBAL},
    {"policy", .role = ROLE_POLICY},
    {"second", .period = SECOND},
    {"secondly", .period = SECOND},
    {"minute", .period = 60 * SECOND},
    {"hour", .period = HOUR},
    {"hourly", .period = HOUR},
    {"day", .period = 24 * HOUR},
    {"daily", .period = 24 * HOUR},
    {"month", .period = HOUR * 24 * 31},
    {"monthly", .period = HOUR * 24 * 31},
};

/* `list` has a space on either side of each word. */
static bool is_among(const char *word, const char *list)
{
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

/* Whether it has "limit", "retry" or "quota" in it. */
static bool may_concern_limits(const struct field *field)
{
    for (size_t i = 0; i + 5 <= field->name_length; i++) {
        const char *at = field->name + i;
        char first = (char)(*at | ' ');
        char second = (char)(at[1] | ' ');
        if ((first == 'l' && second == 'i' && text_is(at, 5, "limit")) ||
            (first == 'r' && second == 'e' && text_is(at, 5, "retry")) ||
            (first == 'q' && text_is(at, 5, "quota")))
            return true;
    }
    return false;
}

static void read_word(struct limit_name *name, const char *word)
{
    const struct word *known = words;
    while (known < words + COUNT_OF(words) && strcmp(known->text, word) != 0)
        known++;
    bool is_known = known < words + COUNT_OF(words);
    if (is_known && known->role && name->role == ROLE_SIZE) {
        name->role = known->role;
    } else if (is_among(word, " after in ")) {
        name->role = name->role == ROLE_RESET ? ROLE_RESET_AFTER : name->role;
    } else if (is_among(word, " ms millis milliseconds ") && name->role != ROLE_SIZE) {
        name->time_unit = MILLISECOND;
    } else if (!is_among(word, " x rate ratelimit limit max total allowed seconds sec secs at ")) {
        name->quota = hash_more(name->quota, word, strlen(word));
        name->period = is_known && known->period ? known->period : name->period;
    }
}

struct limit_name limit_name_read(const struct field *field)
{
    if (field->name_length >= LONGEST_NAME || !may_concern_limits(field))
        return (struct limit_name){0};
    char text[LONGEST_NAME];
    for (size_t i = 0; i < field->name_length; i++)
        text[i] = (char)(field->name[i] == '_' ? '-' : tolower((unsigned char)field->name[i]));
    text[field->name_length] = '\0';

    bool is_wait =
        strstr(text, "retry-after") || strstr(text, "retryafter") || strstr(text, "retry-in");
    if (!is_wait && !strstr(text, "ratelimit") && !strstr(text, "rate-limit") &&
        !strstr(text, "quota"))
        return (struct limit_name){0};
    struct limit_name name = {
        .role = ROLE_SIZE,
        .unit = !strstr(text, "token")   ? UNIT_REQUESTS
                : strstr(text, "input")  ? UNIT_INPUT_TOKENS
                : strstr(text, "output") ? UNIT_OUTPUT_TOKENS
                                         : UNIT_TOKENS,
        .names_unit = strstr(text, "token") || strstr(text, "request"),
        .time_unit = SECOND,
    };
    char *rest = NULL;
    for (char *word = strtok_r(text, "-", &rest); word; word = strtok_r(NULL, "-", &rest))
        read_word(&name, word);
    return name;
}
