#include "base/text.h"

#include <assert.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

enum {
    ESCAPE_LENGTH = sizeof "\\xNN" - 1
};

/* Gives the length of the first character, or 1 for an invalid byte. */
static bool starts_harmless(const uint8_t *text, size_t length, size_t *size)
{
    *size = 1;
    if (*text >= ' ' && *text <= '~')
        return true;

    ucs4_t character = 0;
    int decoded = u8_mbtoucr(&character, text, length);
    if (decoded < 0)
        return false;
    *size = (size_t)decoded;
    return !uc_is_cntrl(character) && !uc_is_property_bidi_control(character);
}

static void write_escapes(char *into, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        *into++ = '\\';
        *into++ = 'x';
        *into++ = digits[bytes[i] >> 4];
        *into++ = digits[bytes[i] & 0xf];
    }
}

size_t text_escape(char *into, size_t room, const char *text, size_t length)
{
    assert(room > 0);
    const uint8_t *bytes = (const uint8_t *)text;
    size_t written = 0;
    for (size_t at = 0, size = 0; at < length; at += size) {
        bool harmless = starts_harmless(bytes + at, length - at, &size);
        size_t needed = harmless ? size : size * ESCAPE_LENGTH;
        if (needed >= room - written)
            break;
        if (!harmless)
            write_escapes(into + written, bytes + at, size);
        else if (size == 1)
            into[written] = text[at];
        else
            memcpy(into + written, text + at, size);
        written += needed;
    }
    into[written] = '\0';
    return written;
}
