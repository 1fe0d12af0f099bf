#include "inspect/mark.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

const char *ca_mark(const struct ca *ca, char mark[MARK_SIZE])
{
    unsigned char digest[EVP_MAX_MD_SIZE] = {0};
    X509_digest(ca->certificate, EVP_sha256(), digest, NULL);
    snprintf(mark, MARK_SIZE, "ca-%02x%02x%02x%02x", digest[0], digest[1], digest[2], digest[3]);
    return mark;
}

size_t mark_find(const char *user, size_t length)
{
    if (length < MARK_SIZE - 1)
        return length;
    size_t start = length - (MARK_SIZE - 1);
    bool is_mark = (start == 0 || user[start - 1] == '+') && memcmp(user + start, "ca-", 3) == 0;
    for (size_t i = start + strlen("ca-"); is_mark && i < length; i++)
        is_mark = isxdigit((unsigned char)user[i]);
    return is_mark ? start : length;
}
