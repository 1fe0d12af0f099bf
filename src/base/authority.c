#include "base/authority.h"

#include <ctype.h>
#include <idn2.h>
#include <string.h>

enum {
    LONGEST_LABEL = 63,
    LONGEST_SPELLING = 4 * NAME_SIZE, /* of a name in UTF-8 */
};

static const char *parse_port(const char *text, uint16_t *port)
{
    unsigned number = 0;
    const char *digit = text;
    for (; isdigit((unsigned char)*digit) && number <= UINT16_MAX; digit++)
        number = number * 10 + (unsigned)(*digit - '0');
    if (*digit || number > UINT16_MAX || (number == 0 && digit != text))
        return "the port is not a number from 1 to 65535";
    *port = (uint16_t)number;
    return NULL;
}

static const char *copy_ascii_name(const char *text, char name[NAME_SIZE])
{
    size_t length = strlen(text);
    if (length > 0 && text[length - 1] == '.')
        length--;
    if (length == 0)
        return "the host name is empty";
    if (length >= NAME_SIZE)
        return "the host name is too long";

    size_t label = 0;
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        if (!isascii(c) || !(isalnum(c) || c == '-' || c == '_' || c == '.'))
            return "the host name has a character that names cannot have";
        if (c == '.' && (label == 0 || i == length - 1))
            return "the host name has an empty label";
        label = c == '.' ? 0 : label + 1;
        if (label > LONGEST_LABEL)
            return "the host name has a label that is too long";
        name[i] = (char)tolower(c);
    }
    name[length] = '\0';
    return NULL;
}

static const char *copy_name(const char *text, char name[NAME_SIZE])
{
    const char *c = text;
    while (*c && isascii((unsigned char)*c))
        c++;
    if (!*c)
        return copy_ascii_name(text, name);

    char *punycode = NULL;
    if (idn2_to_ascii_8z(text, &punycode, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) != IDN2_OK)
        return "the host name is not a valid international name in UTF-8";
    const char *error = copy_ascii_name(punycode, name);
    idn2_free(punycode);
    return error;
}

static const char *parse_ipv6(const char *text, struct authority *authority)
{
    if (!strchr(text, ':') || !address_parse(text, &authority->address))
        return "the IPv6 address is malformed";
    authority->is_address = true;
    address_format(&authority->address, authority->name);
    return NULL;
}

/* Four decimal numbers without leading zeros need no respelling, which is the costly part. */
static bool is_plain_ipv4(const char *name)
{
    unsigned dots = 0;
    for (const char *c = name; *c; c++) {
        if (*c == '0' && (c == name || c[-1] == '.') && c[1] && c[1] != '.')
            return false;
        dots += *c == '.';
    }
    return dots == 3;
}

static const char *parse_name(const char *text, struct authority *authority)
{
    const char *error = copy_name(text, authority->name);
    if (error)
        return error;
    authority->is_address = address_parse(authority->name, &authority->address);
    if (authority->is_address && !is_plain_ipv4(authority->name))
        address_format(&authority->address, authority->name);
    return NULL;
}

const char *authority_parse(const char *text, size_t length, struct authority *authority)
{
    char copy[LONGEST_SPELLING];
    if (length >= sizeof copy)
        return "the host name is too long";
    if (memchr(text, '\0', length))
        return "the host name has a character that names cannot have";
    memcpy(copy, text, length);
    copy[length] = '\0';
    authority->port = 0;

    if (copy[0] == '[') {
        char *end = strchr(copy, ']');
        if (!end || (end[1] && end[1] != ':'))
            return "the IPv6 address is malformed";
        *end = '\0';
        const char *error = parse_ipv6(copy + 1, authority);
        return error || !end[1] ? error : parse_port(end + 2, &authority->port);
    }

    char *colon = strchr(copy, ':');
    if (!colon)
        return parse_name(copy, authority);
    if (strchr(colon + 1, ':'))
        return parse_ipv6(copy, authority);
    *colon = '\0';
    const char *error = parse_name(copy, authority);
    return error ? error : parse_port(colon + 1, &authority->port);
}

bool authority_equal(const struct authority *a, const struct authority *b)
{
    return a->port == b->port && strcmp(a->name, b->name) == 0;
}

/* Runs for every request, where snprintf would show in the profile. */
const char *authority_format(const struct authority *authority, char text[AUTHORITY_TEXT_SIZE])
{
    bool brackets = authority->is_address && !address_is_ipv4(&authority->address);
    char *end = stpcpy(stpcpy(text, brackets ? "[" : ""), authority->name);
    end = stpcpy(end, brackets ? "]:" : ":");

    char digits[sizeof "65535"] = {0};
    char *first = digits + sizeof digits - 1;
    unsigned rest = authority->port;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    stpcpy(end, first);
    return text;
}

bool authority_is_loopback(const struct authority *authority)
{
    if (authority->is_address)
        return address_is_loopback(&authority->address) || address_is_wildcard(&authority->address);
    const char *last_dot = strrchr(authority->name, '.');
    return strcmp(last_dot ? last_dot + 1 : authority->name, "localhost") == 0;
}

const char *authority_host(const struct authority *authority, char host[AUTHORITY_TEXT_SIZE])
{
    if (authority->port && authority_is_loopback(authority))
        return authority_format(authority, host);
    stpcpy(host, authority->name);
    return host;
}
