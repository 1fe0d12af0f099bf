#include "config/urls.h"

#include "config/pattern_set.h"
#include "config/proxy_variable.h"
#include "config/redis_url.h"

#include <curl/curl.h>
#include <string.h>

static bool has_scheme(const char *url, const char *scheme)
{
    return strncasecmp(url, scheme, strlen(scheme)) == 0;
}

static bool part_is(CURLU *url, CURLUPart which, const char *expected)
{
    char *part = NULL;
    curl_url_get(url, which, &part, 0);
    bool same = strcmp(part ? part : "", expected) == 0;
    curl_free(part);
    return same;
}

/* A SOCKS parent always gets the name: access rules have judged the target as it is written. */
static const struct parent_scheme {
    const char *written, *meant, *port;
} parent_schemes[] = {
    {"http://", "http", "80"},        {"https://", "https", "443"},
    {"socks5://", "socks5h", "1080"}, {"socks5h://", "socks5h", "1080"},
    {"socks4://", "socks4a", "1080"}, {"socks4a://", "socks4a", "1080"},
    {"socks://", "socks5h", "1080"}, /* GNOME's */
};

/* The one that the text begins with, or NULL. */
static const struct parent_scheme *scheme_of(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(parent_schemes); i++)
        if (has_scheme(text, parent_schemes[i].written))
            return &parent_schemes[i];
    return NULL;
}

static const char *normalise_parent(CURLU *url, const char *text)
{
    const struct parent_scheme *scheme = scheme_of(strstr(text, "://") ? text : "http://");
    if (!scheme)
        return "a parent's scheme must be http, https, socks4 or socks5";
    CURLUcode code =
        curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME | CURLU_DEFAULT_SCHEME);
    if (code != CURLUE_OK || !part_is(url, CURLUPART_PATH, "/") ||
        !part_is(url, CURLUPART_QUERY, "") || !part_is(url, CURLUPART_FRAGMENT, "") ||
        part_is(url, CURLUPART_PORT, "0") || strchr(text, '@') != strrchr(text, '@'))
        return "must be like http://user:password@host:port, with no path, and with any @ / ? # or "
               "space in the password percent-encoded";

    code = curl_url_set(url, CURLUPART_SCHEME, scheme->meant, CURLU_NON_SUPPORT_SCHEME);
    if (code == CURLUE_OK && part_is(url, CURLUPART_PORT, ""))
        code = curl_url_set(url, CURLUPART_PORT, scheme->port, 0);
    return code == CURLUE_OK ? NULL : curl_url_strerror(code);
}

static bool read_parent_url(const struct reading *reading)
{
    const char *text = reading_string(reading);
    CURLU *url = text ? curl_url() : NULL;
    if (!url)
        return false;
    const char *problem = normalise_parent(url, text);
    char *normal = NULL;
    bool is_read = !problem && curl_url_get(url, CURLUPART_URL, &normal, 0) == CURLUE_OK &&
                   reading_store(reading, arena_printf(&reading->config->arena, "%.*s",
                                                       (int)strlen(normal) - 1, normal));
    curl_free(normal);
    curl_url_cleanup(url);
    return problem ? reading_fail(reading, "%s", problem) : is_read;
}

/* The user's name goes too, since some services put a token there. */
static void print_url(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    const char *url = *(char *const *)field;
    const char *rest = strstr(url, "://") + strlen("://");
    const char *at = strrchr(rest, '@');
    const char *host = at ? at + 1 : rest;
    fprintf(out, "\"%.*s%s%.*s\"", (int)(rest - url), url, at ? "***:***@" : "",
            (int)strcspn(host, "?\"\\"), host);
}

const struct setting_type parent_url_type = TEXT_TYPE(read_parent_url, print_url);

static bool read_fleet_url(const struct reading *reading)
{
    const char *text = reading_string(reading);
    if (!text)
        return false;
    struct redis_url parts;
    const char *problem = redis_url_parse(text, &parts);
    if (problem)
        return reading_fail(reading, "%s", problem);
    return reading_store(reading, arena_printf(&reading->config->arena, "%s", text));
}

const struct setting_type fleet_url_type = TEXT_TYPE(read_fleet_url, print_url);

/* As in curl, a name covers its subdomains with or without a leading dot, and an entry that makes
 * no sense matches nothing. */
static bool add_no_proxy_variable(struct config *config, const char *list)
{
    char entry[PROXY_VARIABLE_SIZE];
    while (no_proxy_next(&list, entry)) {
        struct pattern pattern;
        if (pattern_parse(entry, &pattern))
            continue;
        if (pattern.kind == PATTERN_NAME)
            pattern.kind = PATTERN_DOMAIN;
        if (!pattern_set_add(&config->upstream.no_proxy, &pattern, &config->arena))
            return false;
    }
    return true;
}

static bool read_proxy_variable(const struct reading *reading, const char *scheme,
                                const char *value, char **parent)
{
    static const struct setting variable = {"proxy", .type = &parent_url_type};
    struct proxy_variable parts;
    if (!value)
        return true;
    const char *name =
        arena_printf(&reading->config->arena, "the environment's %s_proxy", scheme) ?: scheme;
    if (!proxy_variable_parse(value, scheme, &parts))
        return place_fail((struct place){name, 0}, reading->error, "it is too long");
    if (!parts.authority[0])
        return true;
    const char *url = arena_printf(&reading->config->arena, "%s://%s%s%s", parts.scheme,
                                   parts.login, parts.login[0] ? "@" : "", parts.authority);
    return url && setting_read_text(reading, &variable, parent, name, url);
}

bool parent_finish(const struct reading *reading)
{
    struct config *config = reading->config;
    const struct config_overrides *environment = reading->overrides;
    config->upstream.http_parent = config->upstream.https_parent = config->upstream.proxy;
    if (config->upstream.proxy)
        return true;
    return read_proxy_variable(reading, "http", environment->http_proxy,
                               &config->upstream.http_parent) &&
           read_proxy_variable(reading, "https", environment->https_proxy,
                               &config->upstream.https_parent) &&
           (!environment->no_proxy || add_no_proxy_variable(config, environment->no_proxy));
}

const char *config_parent_for(const struct config *config, const struct authority *target,
                              bool is_https)
{
    const char *parent = is_https ? config->upstream.https_parent : config->upstream.http_parent;
    if (!parent || authority_is_loopback(target))
        return NULL;
    struct pattern subject = pattern_of_authority(target);
    bool is_exempt = pattern_set_best(config->upstream.no_proxy, &subject).tier != TIER_NONE;
    return is_exempt ? NULL : parent;
}
