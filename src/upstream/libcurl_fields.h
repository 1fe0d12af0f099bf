/* Fields in the form that libcurl takes them, in two blocks that are reused. */
#pragma once

#include "http/fields.h"

#include <curl/curl.h>

struct field_list {
    struct buffer text, nodes;
};

/* Lists the fields, and switches off those that libcurl would add. NULL for lack of memory. */
struct curl_slist *field_list_fill(struct field_list *list, const struct fields *fields);
void field_list_free(struct field_list *list);

/* Appends to a list of libcurl's own making. False for lack of memory. */
bool field_list_copy(const struct fields *fields, struct curl_slist **list);
