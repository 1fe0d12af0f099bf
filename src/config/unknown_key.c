#include "config/unknown_key.h"

#include "base/spelling.h"
#include "config/schema.h"

#include <stdio.h>
#include <string.h>

enum {
    PLACE_SIZE = 64,
    LIST_SIZE = 400,
};

static bool has_better_guess(struct guess *guess, const struct setting *table)
{
    bool found = false;
    FOR_EACH_SETTING (setting, table)
        found |= guess_consider(guess, setting->name);
    return found;
}

/* Leaves `place` alone unless a better guess is among the file's other keys. */
static void guess_elsewhere(struct guess *guess, char place[PLACE_SIZE])
{
    if (has_better_guess(guess, file_settings))
        snprintf(place, PLACE_SIZE, "at the top level");
    FOR_EACH_SETTING (outer, file_settings) {
        if (outer->members && has_better_guess(guess, outer->members))
            snprintf(place, PLACE_SIZE, "in %s = { ... }", outer->name);
        if (outer->items && has_better_guess(guess, outer->items))
            snprintf(place, PLACE_SIZE, "in %s = ( { ... } )", outer->name);
    }
}

static bool fail_listing(const struct reading *reading, const struct setting *table)
{
    char names[LIST_SIZE] = "";
    FOR_EACH_SETTING (setting, table) {
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", setting->name);
    }
    return reading_fail(reading, "unknown key; the known ones here are %s", names);
}

bool reading_fail_unknown(const struct reading *reading, const struct setting *table)
{
    struct guess guess = {.written = config_setting_name(reading->node)};
    char place[PLACE_SIZE] = "";
    has_better_guess(&guess, table);
    guess_elsewhere(&guess, place);

    if (!guess.known)
        return fail_listing(reading, table);
    if (!*place)
        return reading_fail(reading, "unknown key; the nearest known one is %s", guess.known);
    if (guess.distance == 0)
        return reading_fail(reading, "unknown key here; it belongs %s", place);
    return reading_fail(reading, "unknown key; the nearest known one is %s, which belongs %s",
                        guess.known, place);
}
