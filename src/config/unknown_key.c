#include "config/unknown_key.h"

#include "base/spelling.h"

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
static void guess_elsewhere(struct guess *guess, const struct setting *file_keys,
                            char place[PLACE_SIZE])
{
    if (has_better_guess(guess, file_keys))
        snprintf(place, PLACE_SIZE, "at the top level");
    FOR_EACH_SETTING (outer, file_keys) {
        if (outer->members && has_better_guess(guess, outer->members))
            snprintf(place, PLACE_SIZE, "in %s = { ... }", outer->name);
        if (outer->items && has_better_guess(guess, outer->items))
            snprintf(place, PLACE_SIZE, "in %s = ( { ... } )", outer->name);
    }
}

static void list_known(const struct setting *table, char cause[UNKNOWN_KEY_SIZE])
{
    char names[LIST_SIZE] = "";
    FOR_EACH_SETTING (setting, table) {
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", setting->name);
    }
    snprintf(cause, UNKNOWN_KEY_SIZE, "unknown key; the known ones here are %s", names);
}

void unknown_key_explain(const struct reading *reading, const struct setting *table,
                         char cause[UNKNOWN_KEY_SIZE])
{
    struct guess guess = {.written = config_setting_name(reading->node)};
    char place[PLACE_SIZE] = "";
    has_better_guess(&guess, table);
    guess_elsewhere(&guess, reading->file_keys, place);

    if (!guess.known)
        list_known(table, cause);
    else if (!*place)
        snprintf(cause, UNKNOWN_KEY_SIZE, "unknown key; the nearest known one is %s", guess.known);
    else if (guess.distance == 0)
        snprintf(cause, UNKNOWN_KEY_SIZE, "unknown key here; it belongs %s", place);
    else
        snprintf(cause, UNKNOWN_KEY_SIZE,
                 "unknown key; the nearest known one is %s, which belongs %s", guess.known, place);
}
