#include "report/page.h"

#include <string.h>

static const struct page pages[] = {
    {"/", "text/html; charset=utf-8", NULL},
    {"/status", "application/json", view_json},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", view_metrics},
};

bool page_render(const struct page *page, struct admission *admission, struct buffer *body)
{
    static const unsigned char html[] = {
#include "src/report/live.html.inc"
    };
    return page->view ? view_render(page->view, admission, false, body)
                      : buffer_append(body, html, sizeof html);
}

const struct page *page_find(const char *path, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        if (strlen(pages[i].path) == length && memcmp(pages[i].path, path, length) == 0)
            return &pages[i];
    }
    return NULL;
}
