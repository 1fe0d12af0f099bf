#include "config/proxy_variable.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Files of variables, such as Docker's, pass on quotes and carriage returns as they are. */
#define PADDING " \t\r\n\"'"
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static char *trim(char *text)
{
    text += strspn(text, PADDING);
    for (size_t length = strlen(text); length > 0 && strchr(PADDING, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* What scripts leave behind when they have no proxy to name. */
static bool names_none(const char *text)
{
    static const char *const words[] = {"-", "direct", "false", "none", "null", "undefined"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return false;
}

/* Windows lists one for each scheme, as in "http=a:1;https=b:2", and scripts copy that as it is. */
static char *choose_from_list(char *text, const char *target_scheme, char *scheme)
{
    size_t first = strspn(text, "fhkcopst");
    if (first == 0 || text[first] != '=' || strchr(text, '@'))
        return text;
    char *socks = NULL;
    for (char *entry = NULL; (entry = strsep(&text, "; "));) {
        const char *name = strsep(&entry, "=");
        if (entry && strcmp(name, target_scheme) == 0)
            return entry;
        if (entry && strcmp(name, "socks") == 0)
            socks = entry;
    }
    stpcpy(scheme, "socks");
    return socks;
}

/* The last counts: a desktop puts a scheme before whatever was typed as the host. */
static char *take_scheme(char *text, char *scheme)
{
    for (;;) {
        size_t length = strspn(text, LETTERS_AND_DIGITS "+");
        if (strncmp(text + length, "://", strlen("://")) != 0)
            return text;
        *(char *)mempcpy(scheme, text, length) = '\0';
        text += length + strlen("://");
    }
}

/* Up to the last @, so that a mail address, DOMAIN\user and a raw password all work. */
static char *take_login(char *text, char *login)
{
    *login = '\0';
    char *at = strrchr(text, '@');
    if (!at)
        return text;
    for (; text < at; text++) {
        bool is_escape =
            *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        if (is_escape || strchr(LETTERS_AND_DIGITS "-._~:+", *text))
            login += sprintf(login, "%c", *text);
        else
            login += sprintf(login, "%%%02X", (unsigned char)*text);
    }
    return at + 1;
}

/* A desktop joins an IPv6 address and its port without brackets. */
static bool bracket_address(const char *host, size_t length, char *authority)
{
    char address[INET6_ADDRSTRLEN];
    const char *port = memrchr(host, ':', length);
    if (!port || (size_t)(port - host) >= sizeof address)
        return false;
    *(char *)mempcpy(address, host, (size_t)(port - host)) = '\0';
    if (inet_pton(AF_INET6, address, &(struct in6_addr){0}) != 1)
        return false;
    sprintf(authority, "[%s]%.*s", address, (int)(host + length - port), port);
    return true;
}

bool proxy_variable_parse(const char *value, const char *target_scheme,
                          struct proxy_variable *parts)
{
    char copy[PROXY_VARIABLE_SIZE];
    if (strlen(value) >= sizeof copy)
        return false;
    stpcpy(copy, value);
    stpcpy(parts->scheme, "http");
    parts->login[0] = parts->authority[0] = '\0';
    char *url = choose_from_list(trim(copy), target_scheme, parts->scheme);
    if (!url || names_none(url))
        return true;
    char *host = take_login(take_scheme(url, parts->scheme), parts->login);

    /* KDE puts a space before the port, and a desktop leaves a slash after a host typed as a URL.
     */
    size_t length = strcspn(host, " /?#");
    if (bracket_address(host, length, parts->authority))
        return true;
    const char *rest = host + length + strspn(host + length, "/");
    size_t digits = *rest == ' ' || *rest == ':' ? strspn(rest + 1, "0123456789") : 0;
    if (host[0] == ':' && host[1] != ':') /* a desktop's form in which no host was filled in */
        length = digits = 0;
    sprintf(parts->authority, "%.*s%s%.*s", (int)length, host, digits ? ":" : "", (int)digits,
            digits ? rest + 1 : "");
    return true;
}

/* The length of a prefix, from a number or a netmask; or -1. */
static int prefix_length(const char *text)
{
    struct in_addr mask;
    if (inet_pton(AF_INET, text, &mask) == 1) {
        uint32_t host_bits = ~ntohl(mask.s_addr);
        return host_bits & (host_bits + 1) ? -1 : 32 - __builtin_popcount(host_bits);
    }
    size_t digits = strspn(text, "0123456789");
    return digits >= 1 && digits <= 2 && !text[digits] ? (int)strtol(text, NULL, 10) : -1;
}

/* "192.168.*" and "10.*.*.*" as Windows and Java write ranges, "169.254/16" as macOS does, and
 * "10.0.0.0/255.0.0.0". */
static void respell_range(char entry[PROXY_VARIABLE_SIZE])
{
    size_t length = strspn(entry, "0123456789.");
    const char *rest = entry + length;
    if (length == 0 || length >= INET_ADDRSTRLEN)
        return;
    bool has_stars = rest[-1] == '.' && *rest == '*' && !rest[strspn(rest, "*.")];
    length -= has_stars;
    int numbers = 1;
    for (size_t i = 0; i < length; i++)
        numbers += entry[i] == '.';
    int bits = *rest == '/' ? prefix_length(rest + 1) : -1;
    if (has_stars && numbers < 4)
        bits = 8 * numbers;
    if (bits >= 0 && numbers <= 4)
        sprintf(entry + length, "%.*s/%d", 2 * (4 - numbers), ".0.0.0", bits);
}

bool no_proxy_next(const char **list, char entry[PROXY_VARIABLE_SIZE])
{
    static const char separators[] = ",;|" PADDING;
    const char *start = *list + strspn(*list, separators);
    const char *end = *list = start + strcspn(start, separators);

    const char *scheme_end = memmem(start, (size_t)(end - start), "://", strlen("://"));
    if (scheme_end)
        start = scheme_end + strlen("://");
    bool is_last = start == end && !*end;
    if (scheme_end && memchr(start, '/', (size_t)(end - start)))
        end = strchr(start, '/');
    else if (start < end && end[-1] == '/')
        end--;
    if (end - start > 1 && start[0] == '*' && isalnum((unsigned char)start[1]))
        start++;
    snprintf(entry, PROXY_VARIABLE_SIZE, "%.*s", (int)(end - start), start);
    respell_range(entry);
    return !is_last;
}
