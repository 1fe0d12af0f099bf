#include "http/fields.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Every byte of every head passes through one of these. */
static const bool token_bytes[UINT8_MAX + 1] = {
    ['0' ... '9'] = true,  ['A' ... 'Z'] = true, ['a' ... 'z'] = true, ['!'] = true,
    ['#' ... '\''] = true, ['*'] = true,         ['+'] = true,         ['-'] = true,
    ['.'] = true,          ['^' ... '`'] = true, ['|'] = true,         ['~'] = true,
};
static const bool value_bytes[UINT8_MAX + 1] = {
    ['\t'] = true,
    [' ' ... '~'] = true,
    [0x80 ... UINT8_MAX] = true,
};

static bool consists_of(const bool bytes[UINT8_MAX + 1], const char *text, size_t length)
{
    bool all = true;
    for (size_t i = 0; i < length; i++)
        all &= bytes[(uint8_t)text[i]];
    return all;
}

bool is_token(const char *text, size_t length)
{
    return length > 0 && consists_of(token_bytes, text, length);
}

bool parse_decimal(const char *text, size_t length, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < length; i++) {
        if (!isdigit((unsigned char)text[i]) || *number > (INT64_MAX - 9) / 10)
            return false;
        *number = *number * 10 + (uint64_t)(text[i] - '0');
    }
    return length > 0;
}

static void trim(const char **text, size_t *length)
{
    while (*length > 0 && is_blank(**text)) {
        ++*text;
        --*length;
    }
    while (*length > 0 && is_blank((*text)[*length - 1]))
        --*length;
}

void field_trim(struct field *field)
{
    trim(&field->value, &field->value_length);
}

bool field_is_valid(const struct field *field)
{
    return is_token(field->name, field->name_length) &&
           consists_of(value_bytes, field->value, field->value_length);
}

bool field_next_member(struct field *rest, const char **member, size_t *length)
{
    while (rest->value_length > 0) {
        const char *comma = memchr(rest->value, ',', rest->value_length);
        *member = rest->value;
        *length = comma ? (size_t)(comma - rest->value) : rest->value_length;
        size_t used = *length + (comma != NULL);
        rest->value += used;
        rest->value_length -= used;
        trim(member, length);
        if (*length > 0)
            return true;
    }
    return false;
}

bool fields_list(const struct fields *fields, const char *name, const char *member)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (!field_is(&fields->at[i], name))
            continue;
        struct field rest = fields->at[i];
        const char *listed = NULL;
        size_t length = 0;
        while (field_next_member(&rest, &listed, &length))
            if (text_is(listed, length, member))
                return true;
    }
    return false;
}

static void drop_named(struct fields *fields, const char *name, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->at[i];
        if (field->name_length != length || strncasecmp(field->name, name, length) != 0)
            fields->at[kept++] = *field;
    }
    fields->count = kept;
}

void fields_drop(struct fields *fields, const char *name)
{
    drop_named(fields, name, strlen(name));
}

static bool is_always_hop_by_hop(const struct field *field)
{
    return field_is(field, "Keep-Alive") || field_is(field, "TE") ||
           field_is(field, "Transfer-Encoding") || field_is(field, "Upgrade") ||
           field_is(field, "Proxy-Connection") || field_is(field, "Proxy-Authorization") ||
           field_is(field, "Proxy-Authenticate") || field_is(field, "Proxy-Authentication-Info");
}

void fields_drop_hop_by_hop(struct fields *fields)
{
    size_t kept = 0;
    for (size_t i = 0; i < fields->count; i++)
        if (!is_always_hop_by_hop(&fields->at[i]))
            fields->at[kept++] = fields->at[i];
    fields->count = kept;

    for (const struct field *connection; (connection = fields_find(fields, "Connection"));) {
        struct field rest = *connection;
        size_t index = (size_t)(connection - fields->at);
        memmove(fields->at + index, connection + 1, (--fields->count - index) * sizeof rest);

        const char *name = NULL;
        size_t length = 0;
        while (field_next_member(&rest, &name, &length))
            if (!text_is(name, length, "Connection") && !text_is(name, length, "Host"))
                drop_named(fields, name, length);
    }
}

void fields_drop_from_trailer(struct fields *fields)
{
    fields_drop_hop_by_hop(fields);
    fields_drop(fields, "Content-Length");
    fields_drop(fields, "Host");
}

bool field_pack(const struct field *field, struct buffer *packed)
{
    return buffer_reserve(packed, field->name_length + field->value_length + 2) &&
           buffer_append(packed, field->name, field->name_length) && buffer_append(packed, "", 1) &&
           buffer_append(packed, field->value, field->value_length) && buffer_append(packed, "", 1);
}

bool field_unpack(struct buffer *rest, struct field *field)
{
    if (buffer_size(rest) == 0)
        return false;
    field->name = buffer_data(rest);
    field->name_length = strlen(field->name);
    field->value = field->name + field->name_length + 1;
    field->value_length = strlen(field->value);
    rest->start += field->name_length + field->value_length + 2;
    return true;
}

bool fields_unpack(const struct buffer *packed, struct fields *fields)
{
    struct buffer rest = *packed;
    fields->count = 0;
    while (fields->count < MOST_FIELDS && field_unpack(&rest, &fields->at[fields->count]))
        fields->count++;
    return buffer_size(&rest) == 0;
}

static const char *copy_text(char **space, const char *text, size_t length)
{
    char *copy = *space;
    *space = mempcpy(copy, text, length);
    *(*space)++ = '\0';
    return copy;
}

struct fields *fields_copy(const struct fields *fields)
{
    size_t size = sizeof *fields;
    for (size_t i = 0; i < fields->count; i++)
        size += sizeof(struct field) + fields->at[i].name_length + fields->at[i].value_length + 2;
    struct fields *copy = malloc(size);
    if (!copy)
        return NULL;
    *copy = (struct fields){(struct field *)(copy + 1), fields->count};
    char *space = (char *)(copy->at + copy->count);
    for (size_t i = 0; i < fields->count; i++) {
        struct field *field = &copy->at[i];
        *field = fields->at[i];
        field->name = copy_text(&space, field->name, field->name_length);
        field->value = copy_text(&space, field->value, field->value_length);
    }
    return copy;
}

bool fields_keep(const struct fields *fields, struct fields **copy)
{
    return !fields || fields->count == 0 || (*copy = fields_copy(fields));
}
