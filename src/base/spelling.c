#include "base/spelling.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    LONGEST_WORD = 64,
    SHORTEST_STEM = 3,
};

/* Levenshtein's, without regard to case. */
static size_t edit_distance(const char *written, size_t length, const char *known)
{
    size_t row[LONGEST_WORD + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *known; known++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (tolower((unsigned char)written[i - 1]) != *known);
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

bool guess_consider(struct guess *guess, const char *known)
{
    size_t length = strnlen(guess->written, LONGEST_WORD);
    size_t shorter = MIN(length, strlen(known));
    size_t distance = edit_distance(guess->written, length, known);
    bool is_stem = shorter >= SHORTEST_STEM && strncasecmp(guess->written, known, shorter) == 0;
    bool is_close = is_stem || distance <= (shorter + 2) / 3;
    if (!is_close || (guess->known && distance >= guess->distance))
        return false;
    guess->known = known;
    guess->distance = distance;
    return true;
}
