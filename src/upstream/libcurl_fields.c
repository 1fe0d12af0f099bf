#include "upstream/libcurl_fields.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * libcurl adds these, moves Host to the top, and acts on Expect. It looks only at the
 * first line of each name, so one that leaves the field out lets the client's own pass as they are.
 * Host comes last: a request that has none needs libcurl's.
 */
static const char *const libcurls_own[] = {"Accept", "Proxy-Connection", "Expect", "Host"};

/* Both buffers have their room reserved, so neither moves. */
static void add_line(struct field_list *list, const struct field *field, const char *separator)
{
    struct curl_slist node = {.data = list->text.memory + list->text.end};
    node.next = (struct curl_slist *)(void *)(list->nodes.memory + list->nodes.end) + 1;
    buffer_append(&list->nodes, &node, sizeof node);

    char *end = mempcpy(node.data, field->name, field->name_length);
    end = mempcpy(stpcpy(end, separator), field->value, field->value_length);
    *end++ = '\0';
    list->text.end = (size_t)(end - list->text.memory);
}

struct curl_slist *field_list_fill(struct field_list *list, const struct fields *fields)
{
    size_t text_size = COUNT_OF(libcurls_own) * sizeof "Proxy-Connection:";
    for (size_t i = 0; i < fields->count; i++)
        text_size += fields->at[i].name_length + fields->at[i].value_length + sizeof ": ";
    size_t most_nodes = fields->count + COUNT_OF(libcurls_own);
    buffer_drop(&list->text, buffer_size(&list->text));
    buffer_drop(&list->nodes, buffer_size(&list->nodes));
    if (!buffer_reserve(&list->text, text_size) ||
        !buffer_reserve(&list->nodes, most_nodes * sizeof(struct curl_slist)))
        return NULL;

    /* To libcurl "Name;" is an empty field, and "Name:" one to leave out. */
    size_t left_out = COUNT_OF(libcurls_own) - !fields_find(fields, "Host");
    for (size_t i = 0; i < left_out; i++)
        add_line(list, &(struct field){libcurls_own[i], "", strlen(libcurls_own[i]), 0}, ":");
    for (size_t i = 0; i < fields->count; i++)
        add_line(list, &fields->at[i], fields->at[i].value_length ? ": " : ";");

    struct curl_slist *nodes = (struct curl_slist *)(void *)list->nodes.memory;
    nodes[buffer_size(&list->nodes) / sizeof *nodes - 1].next = NULL;
    return nodes;
}

void field_list_free(struct field_list *list)
{
    buffer_free(&list->text);
    buffer_free(&list->nodes);
}

bool field_list_copy(const struct fields *fields, struct curl_slist **list)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->at[i];
        char *line = NULL;
        if (asprintf(&line, "%s: %.*s", field->name, (int)field->value_length, field->value) < 0)
            return false;
        struct curl_slist *longer = curl_slist_append(*list, line);
        free(line);
        if (!longer)
            return false;
        *list = longer;
    }
    return true;
}
