#include "proxy/limit_fields.h"

#include "base/duration.h"
#include "dispatch/call.h"
#include "proxy/limit_times.h"

#include <ctype.h>
#include <stdio.h>

#define MOST_UNITS 1e15
#define HOUR (3600 * SECOND)

enum {
    MOST_DRAFTS = 16,
    LONGEST_MEMBER = 128,
    LONGEST_NAME = 80,
};

/* What a field's name says of limits. Providers combine the same few words with their own prefixes
 * and in their own order, so a name is read word by word. */
struct limit_name {
    enum limit_role {
        ROLE_NONE,
        ROLE_SIZE,
        ROLE_LEFT,
        ROLE_USED,
        ROLE_RESET,
        ROLE_RESET_AFTER,
        ROLE_PERIOD,
        ROLE_WAIT,
        ROLE_BUCKET,
        ROLE_SCOPE,
        ROLE_GLOBAL,
        ROLE_POLICY,
    } role;
    uint32_t quota; /* a hash of the other words, which the fields of one quota have in common */
    enum unit unit;
    bool names_unit;
    nanos period;    /* as in "-minute"; 0 if it names none */
    nanos time_unit; /* of its value */
};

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

/* Most fields are dismissed at a glance. */
static struct limit_name read_name(const struct field *field)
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

/* What the fields so far say of one quota. Numbers that none has given are negative. */
struct draft {
    uint32_t id;
    enum unit unit;
    bool names_unit;
    double size, left, used;
    nanos period;
    struct limit_time reset;
};

struct findings {
    struct answer *answer;
    struct origin_clock clock;
    struct limit_time wait;
    size_t count;
    struct draft drafts[MOST_DRAFTS + 1]; /* the last takes what finds no room */
};

static struct draft *draft_for(struct findings *found, const struct limit_name *name, uint32_t id)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->drafts[i].id == id)
            return &found->drafts[i];
    struct draft *draft = &found->drafts[found->count];
    found->count += found->count < MOST_DRAFTS;
    *draft = (struct draft){id, name->unit, name->names_unit, -1, -1, -1, .period = name->period};
    return draft;
}

static double read_amount(const char *text)
{
    double amount = 0;
    const char *rest = decimal_read(text, &amount);
    return rest && strchr(",;: ", *rest) && amount <= MOST_UNITS ? amount : -1;
}

static nanos read_period(struct findings *found, const char *text, nanos unit)
{
    struct limit_time period = limit_time_read(text, unit, &found->clock);
    return period.form <= TIME_DURATION ? period.wait : 0;
}

/* As in `r=50`, and in `remaining=50` as earlier drafts of the standard have it. */
static void read_parameter(struct findings *found, struct draft *draft, char *text)
{
    text += strspn(text, " ");
    const char *key = strsep(&text, "=");
    if (!text)
        return;
    if (strcmp(key, "r") == 0 || strcmp(key, "remaining") == 0)
        draft->left = read_amount(text);
    else if (strcmp(key, "q") == 0 || strcmp(key, "limit") == 0)
        draft->size = read_amount(text);
    else if (strcmp(key, "t") == 0 || strcmp(key, "reset") == 0)
        draft->reset = limit_time_read(text, SECOND, &found->clock);
    else if (strcmp(key, "w") == 0 || strcmp(key, "window") == 0)
        draft->period = read_period(found, text, SECOND);
    else if (strcmp(key, "qu") == 0 && strncmp(text, "\"request", strlen("\"request")) != 0)
        draft->size = 0; /* bytes, or calls at once */
}

/* One member of a list: `100`, `100;w=60`, `20:1` (so many in so many seconds) or `"name";r=50`. */
static void read_member(struct findings *found, const struct limit_name *name, char *text,
                        bool is_first)
{
    uint32_t id = name->quota;
    char *head = memchr(text, '=', strcspn(text, ";")) ? NULL : strsep(&text, ";");
    double amount = head ? read_amount(head) : -1;
    const char *period = head && amount >= 0 ? strchr(head, ':') : NULL;
    if (period || (head && amount < 0))
        id = hash_more(id, period ?: head, strlen(period ?: head));
    else if (head && (!is_first || name->role == ROLE_POLICY))
        return; /* policies that no other field refers to */
    if (head && amount < 0 && !text)
        return;

    struct draft *draft = draft_for(found, name, id);
    if (period)
        draft->period = read_period(found, period + 1, SECOND);
    if (amount >= 0)
        *(name->role == ROLE_LEFT   ? &draft->left
          : name->role == ROLE_USED ? &draft->used
                                    : &draft->size) = amount;
    while (text)
        read_parameter(found, draft, strsep(&text, ";"));
}

static void read_list(struct findings *found, const struct limit_name *name,
                      const struct field *field)
{
    struct field rest = *field;
    const char *member = NULL;
    size_t length = 0;
    for (bool is_first = true; field_next_member(&rest, &member, &length); is_first = false) {
        char text[LONGEST_MEMBER];
        snprintf(text, sizeof text, "%.*s", (int)length, member);
        read_member(found, name, text, is_first);
    }
}

/* The name is shown and stored, so it is kept to what needs no escaping. */
static void read_bucket(char bucket[BUCKET_NAME_SIZE], const struct field *field)
{
    size_t length = MIN(field->value_length, BUCKET_NAME_SIZE - 1);
    for (size_t i = 0; i < length; i++)
        bucket[i] = (char)(isgraph((unsigned char)field->value[i]) ? field->value[i] : '_');
    bucket[length] = '\0';
}

static void read_field(struct findings *found, const struct limit_name *name,
                       const struct field *field)
{
    if (name->role == ROLE_BUCKET) {
        read_bucket(found->answer->bucket, field);
    } else if (name->role == ROLE_SCOPE || name->role == ROLE_GLOBAL) {
        found->answer->is_global |= text_is(field->value, field->value_length,
                                            name->role == ROLE_SCOPE ? "global" : "true");
    } else if (name->role == ROLE_PERIOD) {
        draft_for(found, name, name->quota)->period =
            read_period(found, field->value, name->time_unit);
    } else if (name->role == ROLE_WAIT) {
        /* Where there are two, one is the other rounded to seconds. */
        struct limit_time wait = limit_time_read(field->value, name->time_unit, &found->clock);
        if (wait.wait && (!found->wait.wait || (found->wait.is_whole && !wait.is_whole)))
            found->wait = wait;
    } else if (name->role == ROLE_RESET || name->role == ROLE_RESET_AFTER) {
        struct limit_time reset = limit_time_read(field->value, name->time_unit, &found->clock);
        struct draft *draft = draft_for(found, name, name->quota);
        if (reset.form && (!draft->reset.form || name->role == ROLE_RESET_AFTER))
            draft->reset = reset;
    } else {
        read_list(found, name, field);
    }
}

/* False if it says too little, or makes no sense. */
static bool complete(const struct draft *draft, struct announcement *announced)
{
    const struct limit_time *reset = &draft->reset;
    *announced = (struct announcement){
        .id = draft->id,
        .unit = draft->unit,
        /* That is how the providers of language models write, whose quotas refill so. */
        .is_steady = draft->names_unit && (reset->form == TIME_DURATION || reset->form == TIME_RFC_3339),
        .is_bare = reset->form == TIME_NUMBER && reset->is_whole,
        .size = MAX(0, draft->size),
        .left = draft->left,
        .reset = reset->form ? reset->wait : draft->period ?: -1,
        .slack = reset->form ? reset->slack : draft->period,
    };
    if (draft->left < 0 && draft->size > 0 && draft->used >= 0)
        announced->left = MAX(0, draft->size - draft->used);
    if (draft->size < 0 && draft->left >= 0 && draft->used >= 0)
        announced->size = draft->left + draft->used;
    /* It may have been rounded down. A refill that is thought too slow corrects itself. */
    if (reset->is_whole && announced->is_steady)
        announced->reset += SECOND / 2;
    if (announced->is_bare && !reset->wait && announced->left < 1)
        announced->reset = SECOND;
    return announced->left >= 0 &&
           (draft->size < 0 || (draft->size >= 1 && announced->left <= draft->size));
}

/* The wait of a refusal that names none. When a steady quota is full says nothing of that. */
static nanos wait_for_reset(const struct findings *found)
{
    nanos wait = 0;
    for (const struct draft *draft = found->drafts; draft < found->drafts + found->count; draft++) {
        struct announcement announced;
        complete(draft, &announced);
        bool is_spent = announced.left < 0 ? found->count == 1 && found->answer->status == 429
                                           : announced.left < 1;
        if (is_spent && draft->reset.form && !announced.is_steady)
            wait = MAX(wait, announced.reset);
    }
    return wait;
}

void limit_fields_read(const struct response *response, nanos calendar, struct answer *answer)
{
    const struct fields *fields = &response->fields;
    unsigned status = answer->status = response->status;
    answer->is_global = false;
    answer->bucket[0] = '\0';
    answer->count = 0;

    struct findings found; /* large, and mostly left untouched */
    found.answer = answer;
    found.clock = (struct origin_clock){fields, calendar};
    found.wait = (struct limit_time){0};
    found.count = 0;
    for (size_t i = 0; i < fields->count; i++) {
        struct limit_name name = read_name(&fields->at[i]);
        if (name.role)
            read_field(&found, &name, &fields->at[i]);
    }

    /* A cache repeats what was said to someone else, some time ago. */
    const struct field *age = found.count ? fields_find(fields, "Age") : NULL;
    answer->is_cached = age && read_amount(age->value) > 0;
    if (answer->is_cached)
        found.count = 0;
    bool is_spent = false;
    for (size_t i = 0; i < found.count && answer->count < MOST_ANNOUNCED; i++)
        if (complete(&found.drafts[i], &answer->announced[answer->count]))
            is_spent |= answer->announced[answer->count++].left < 1;

    answer->is_refusal = status == 429 || status == 503 || status == 529 ||
                         (status == 403 && (found.wait.wait || is_spent));
    answer->wait = !answer->is_refusal ? 0 : found.wait.wait ?: wait_for_reset(&found);
}
