#include "proxy/credentials.h"

#include <openssl/evp.h>
#include <string.h>

static bool decode(const struct field *field, char text[LONGEST_CREDENTIALS])
{
    const size_t scheme = strlen("Basic ");
    if (!field || field->value_length <= scheme || field->value_length > LONGEST_CREDENTIALS ||
        !text_is(field->value, scheme, "Basic "))
        return false;
    const char *end = field->value + field->value_length;
    int size = EVP_DecodeBlock((unsigned char *)text, (const unsigned char *)field->value + scheme,
                               (int)(field->value_length - scheme));
    if (size < 3)
        return false;
    /* The size includes a NUL for each "=". Any other NUL would cut the password short. */
    text[size] = '\0';
    return strlen(text) + (end[-1] == '=') + (end[-2] == '=') == (size_t)size;
}

bool credentials_read(const struct field *field, struct credentials *credentials)
{
    char *user = credentials->user;
    char *colon = decode(field, user) ? strchr(user, ':') : NULL;
    if (!colon) {
        credentials_wipe(credentials);
        return false;
    }
    *colon = '\0';
    char *mark = user + mark_find(user, (size_t)(colon - user));
    memcpy(credentials->mark, mark, (size_t)(colon - mark) + 1);
    if (mark < colon)
        memmove(mark > user ? mark - 1 : mark, colon, strlen(colon + 1) + 2);
    return true;
}

const char *credentials_password(const struct credentials *credentials)
{
    return credentials->user + strlen(credentials->user) + 1;
}

void credentials_wipe(struct credentials *credentials)
{
    explicit_bzero(credentials, sizeof *credentials);
}
