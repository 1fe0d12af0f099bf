/* The pages on the proxy's own port. */
#pragma once

#include "report/view.h"

struct page {
    const char *path;
    const char *content_type;
    view *view; /* NULL for the live page */
};

/* NULL if there is no such page. */
const struct page *page_find(const char *path, size_t length);

/* May take many milliseconds, so it runs as a chore. False for lack of memory. */
bool page_render(const struct page *page, struct admission *admission, struct buffer *body);
