#include "report/page.h"

#include "report/view.h"

#include <string.h>

static bool render_live_page(struct admission *admission UNUSED, struct buffer *body)
{
    static const unsigned char html[] = {
#include "src/report/live.html.inc"
    };
    return buffer_append(body, html, sizeof html);
}

static bool render_status(struct admission *admission, struct buffer *body)
{
    return view_render(view_json, admission, false, body);
}

static bool render_metrics(struct admission *admission, struct buffer *body)
{
    return view_render(view_metrics, admission, false, body);
}

static const struct page pages[] = {
    {"/", "text/html; charset=utf-8", render_live_page},
    {"/status", "application/json", render_status},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", render_metrics},
};

const struct page *page_find(const char *path, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        if (strlen(pages[i].path) == length && memcmp(pages[i].path, path, length) == 0)
            return &pages[i];
    }
    return NULL;
}
