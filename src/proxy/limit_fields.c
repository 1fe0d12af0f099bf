#include "proxy/limit_fields.h"

#include "base/duration.h"
#include "dispatch/hash.h"
#include "proxy/limit_names.h"
#include "proxy/limit_times.h"

#include <ctype.h>
#include <stdio.h>

#define MOST_UNITS 1e15

enum {
    MOST_DRAFTS = 16,
    LONGEST_MEMBER = 128,
};

/* What the fields so far say of one quota. Numbers that none has given are negative. */
struct draft {
    uint32_t id;
    enum unit unit;
    bool names_unit;
    double size, left, used;
    nanos period;
    struct limit_time reset;
};

struct reader {
    struct answer *answer;
    struct origin_clock clock;
    struct limit_time wait;
    size_t count;
    struct draft drafts[MOST_DRAFTS + 1]; /* the last takes what finds no room */
};

static struct draft *draft_for(struct reader *reader, const struct limit_name *name, uint32_t id)
{
    for (size_t i = 0; i < reader->count; i++)
        if (reader->drafts[i].id == id)
            return &reader->drafts[i];
    struct draft *draft = &reader->drafts[reader->count];
    reader->count += reader->count < MOST_DRAFTS;
    *draft = (struct draft){id, name->unit, name->names_unit, -1, -1, -1, .period = name->period};
    return draft;
}

static double read_amount(const char *text)
{
    double amount = 0;
    const char *rest = decimal_read(text, &amount);
    return rest && strchr(",;: ", *rest) && amount <= MOST_UNITS ? amount : -1;
}

static nanos read_period(struct reader *reader, const char *text, nanos unit)
{
    struct limit_time period = limit_time_read(text, unit, &reader->clock);
    return period.form <= TIME_DURATION ? period.wait : 0;
}

/* As in `r=50`, and in `remaining=50` as earlier drafts of the standard have it. */
static void read_parameter(struct reader *reader, struct draft *draft, char *text)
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
        draft->reset = limit_time_read(text, SECOND, &reader->clock);
    else if (strcmp(key, "w") == 0 || strcmp(key, "window") == 0)
        draft->period = read_period(reader, text, SECOND);
    else if (strcmp(key, "qu") == 0 && strncmp(text, "\"request", strlen("\"request")) != 0)
        draft->size = 0; /* bytes, or calls at once */
}

/* One member of a list: `100`, `100;w=60`, `20:1` (so many in so many seconds) or `"name";r=50`. */
static void read_member(struct reader *reader, const struct limit_name *name, char *text,
                        bool is_first)
{
    uint32_t id = name->quota;
    char *head = memchr(text, '=', strcspn(text, ";")) ? NULL : strsep(&text, ";");
    double amount = head ? read_amount(head) : -1;
    const char *period = amount >= 0 ? strchr(head, ':') : NULL;
    if (period || (head && amount < 0))
        id = hash_more(id, period ?: head, strlen(period ?: head));
    else if (head && (!is_first || name->role == ROLE_POLICY))
        return; /* policies that no other field refers to */
    if (head && amount < 0 && !text)
        return;

    struct draft *draft = draft_for(reader, name, id);
    if (period)
        draft->period = read_period(reader, period + 1, SECOND);
    if (amount >= 0)
        *(name->role == ROLE_LEFT   ? &draft->left
          : name->role == ROLE_USED ? &draft->used
                                    : &draft->size) = amount;
    while (text)
        read_parameter(reader, draft, strsep(&text, ";"));
}

static void read_list(struct reader *reader, const struct limit_name *name,
                      const struct field *field)
{
    struct field rest = *field;
    const char *member = NULL;
    size_t length = 0;
    for (bool is_first = true; field_next_member(&rest, &member, &length); is_first = false) {
        char text[LONGEST_MEMBER];
        snprintf(text, sizeof text, "%.*s", (int)length, member);
        read_member(reader, name, text, is_first);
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

static void read_field(struct reader *reader, const struct limit_name *name,
                       const struct field *field)
{
    if (name->role == ROLE_BUCKET) {
        read_bucket(reader->answer->bucket, field);
    } else if (name->role == ROLE_SCOPE || name->role == ROLE_GLOBAL) {
        reader->answer->is_global |= text_is(field->value, field->value_length,
                                             name->role == ROLE_SCOPE ? "global" : "true");
    } else if (name->role == ROLE_PERIOD) {
        draft_for(reader, name, name->quota)->period =
            read_period(reader, field->value, name->time_unit);
    } else if (name->role == ROLE_WAIT) {
        /* Where there are two, one is the other rounded to seconds. */
        struct limit_time wait = limit_time_read(field->value, name->time_unit, &reader->clock);
        if (wait.wait && (!reader->wait.wait || (reader->wait.is_whole && !wait.is_whole)))
            reader->wait = wait;
    } else if (name->role == ROLE_RESET || name->role == ROLE_RESET_AFTER) {
        struct limit_time reset = limit_time_read(field->value, name->time_unit, &reader->clock);
        struct draft *draft = draft_for(reader, name, name->quota);
        if (reset.form && (!draft->reset.form || name->role == ROLE_RESET_AFTER))
            draft->reset = reset;
    } else {
        read_list(reader, name, field);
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
    if (reset->form == TIME_NUMBER && reset->is_whole && !reset->wait && announced->left < 1)
        announced->reset = SECOND;
    return announced->left >= 0 &&
           (draft->size < 0 || (draft->size >= 1 && announced->left <= draft->size));
}

/* The wait of a refusal that names none. When a steady quota is full says nothing of that. */
static nanos wait_for_reset(const struct reader *reader)
{
    nanos wait = 0;
    for (const struct draft *draft = reader->drafts; draft < reader->drafts + reader->count;
         draft++) {
        struct announcement announced;
        complete(draft, &announced);
        bool is_spent = announced.left < 0 ? reader->count == 1 && reader->answer->status == 429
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

    struct reader reader; /* large, and mostly left untouched */
    reader.answer = answer;
    reader.clock = (struct origin_clock){fields, calendar};
    reader.wait = (struct limit_time){0};
    reader.count = 0;
    for (size_t i = 0; i < fields->count; i++) {
        struct limit_name name = limit_name_read(&fields->at[i]);
        if (name.role)
            read_field(&reader, &name, &fields->at[i]);
    }

    /* A cache repeats what was said to someone else, some time ago. */
    const struct field *age = reader.count ? fields_find(fields, "Age") : NULL;
    if (age && read_amount(age->value) > 0)
        reader.count = 0;
    bool is_spent = false;
    for (size_t i = 0; i < reader.count && answer->count < MOST_ANNOUNCED; i++)
        if (complete(&reader.drafts[i], &answer->announced[answer->count]))
            is_spent |= answer->announced[answer->count++].left < 1;

    answer->is_refusal = status == 429 || status == 503 || status == 529 ||
                         (status == 403 && (reader.wait.wait || is_spent));
    answer->wait = !answer->is_refusal ? 0 : reader.wait.wait ?: wait_for_reset(&reader);
}
