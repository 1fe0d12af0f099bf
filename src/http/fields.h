/* Header and trailer fields (RFC 9110, section 5). */
#pragma once

#include "base/buffer.h"

#include <strings.h>

enum {
    MOST_FIELDS = 400,             /* in a request head or trailer */
    LARGEST_HEAD = 32 * 1024,      /* each way */
    LARGEST_HEAD_PAIR = 48 * 1024, /* a request's and its response's together */
};

/* The strings belong to whoever parsed the message. The name is terminated; the value need not be,
 * and has no white space around it. */
struct field {
    const char *name, *value;
    size_t name_length, value_length;
};

struct fields {
    struct field *at;
    size_t count;
};

#define FIELD(name, value) ((struct field){(name), (value), sizeof(name) - 1, strlen(value)})

static inline bool text_is(const char *text, size_t length, const char *word)
{
    return length == __builtin_strlen(word) && strncasecmp(text, word, length) == 0;
}

static inline bool field_is(const struct field *field, const char *name)
{
    return text_is(field->name, field->name_length, name);
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

bool is_token(const char *text, size_t length);
/* Digits only, and small enough to be a file size. */
bool parse_decimal(const char *text, size_t length, uint64_t *number);

void field_trim(struct field *field);
bool field_is_valid(const struct field *field);

/* The first field of that name, or NULL. */
static inline const struct field *fields_find(const struct fields *fields, const char *name)
{
    for (size_t i = 0; i < fields->count; i++)
        if (field_is(&fields->at[i], name))
            return &fields->at[i];
    return NULL;
}

/* Whether any field of that name has this member in its comma-separated list. */
bool fields_list(const struct fields *fields, const char *name, const char *member);

/* Walks the members of a list: start `rest` as a copy of the field. False at the end. */
bool field_next_member(struct field *rest, const char **member, size_t *length);

/* Removes the fields that speak of one connection, and Transfer-Encoding. */
void fields_drop_hop_by_hop(struct fields *fields);
/* Removes those too that could change the framing or the route if they were merged into a head. */
void fields_drop_from_trailer(struct fields *fields);
void fields_drop(struct fields *fields, const char *name);

/* Packed fields are names and values in turn, each terminated. False for lack of memory. */
bool field_pack(const struct field *field, struct buffer *packed);
/* Takes the first from a copy of the buffer's structure. False at the end. */
bool field_unpack(struct buffer *rest, struct field *field);
/* Lists up to MOST_FIELDS of them, and returns whether that was all. */
bool fields_unpack(const struct buffer *packed, struct fields *fields);

/* One allocation, to be released with free(). NULL for lack of memory. */
struct fields *fields_copy(const struct fields *fields);
/* The same, but leaves `copy` as it is if there are none. `fields` may be NULL. */
bool fields_keep(const struct fields *fields, struct fields **copy);
