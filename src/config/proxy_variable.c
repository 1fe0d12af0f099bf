#include "config/proxy_variable.h"

#include <ctype.h>
#include <stdio.h>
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

/* The last counts: a desktop puts a scheme before whatever was typed as the host. */
static char *take_scheme(char *text, char *scheme)
{
    stpcpy(scheme, "http");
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

bool proxy_variable_parse(const char *value, struct proxy_variable *parts)
{
    char copy[PROXY_VARIABLE_SIZE];
    if (strlen(value) >= sizeof copy)
        return false;
    stpcpy(copy, value);
    char *host = take_login(take_scheme(trim(copy), parts->scheme), parts->login);

    /* KDE puts a space before the port, and a desktop leaves a slash after a host typed as a URL.
     */
    size_t length = strcspn(host, " /?#");
    const char *rest = host + length + strspn(host + length, "/");
    size_t digits = *rest == ' ' || *rest == ':' ? strspn(rest + 1, "0123456789") : 0;
    if (*host == ':') /* a desktop's form in which no host was filled in */
        length = digits = 0;
    sprintf(parts->authority, "%.*s%s%.*s", (int)length, host, digits ? ":" : "", (int)digits,
            digits ? rest + 1 : "");
    return true;
}

/* "192.168.*" and "10.*.*.*", as Windows and Java write ranges. */
static void respell_range(char entry[PROXY_VARIABLE_SIZE])
{
    size_t length = strspn(entry, "0123456789.");
    const char *stars = entry + length;
    if (length == 0 || stars[-1] != '.' || *stars != '*' || stars[strspn(stars, "*.")])
        return;
    int numbers = 0;
    for (size_t i = 0; i < length; i++)
        numbers += entry[i] == '.';
    if (numbers <= 3)
        snprintf(entry + length, PROXY_VARIABLE_SIZE - length, "%.*s/%d", 7 - 2 * numbers, "0.0.0",
                 8 * numbers);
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
    if (start < end && end[-1] == '/')
        end--;
    if (end - start > 1 && start[0] == '*' && isalnum((unsigned char)start[1]))
        start++;
    snprintf(entry, PROXY_VARIABLE_SIZE, "%.*s", (int)(end - start), start);
    respell_range(entry);
    return !is_last;
}
