/* How a table of settings is read from libconfig's tree into a struct, and printed from it. */
#pragma once

#include "config/source.h"

/* A value being read, and where it goes. */
struct reading {
    struct config *config;
    const struct config_overrides *overrides;
    struct config_error *error;
    const struct source *source;
    const struct setting *file_keys; /* the top-level table */
    const char *origin;      /* the flag or variable that holds the value; NULL for the file */
    unsigned ignored_traits; /* a key that has one of these is skipped */

    const struct setting *setting;
    const config_setting_t *node;
    void *field;
};

struct setting_type {
    size_t size; /* of the field */
    bool is_number;
    bool takes_list; /* then `read` gets each item */
    bool is_text;    /* the field points to a string */
    bool (*read)(const struct reading *reading);
    void (*print)(const struct setting *setting, const void *field, FILE *out);
    void (*join)(void *field, const void *other); /* if two values can both hold */
    const char *words[2];                         /* if it is one or the other */
};

#define TEXT_TYPE(reader, printer)                                                                 \
    {                                                                                              \
        sizeof(char *), .is_text = true, .read = (reader), .print = (printer)                      \
    }

enum setting_trait {
    OPTIONAL = 1 << 0, /* the field is a pointer, and NULL while the key is unset */
    NEEDS_RESTART = 1 << 1,
    DAEMON_ONLY = 1 << 2,     /* a private proxy ignores it */
    NEEDS_RESPONSES = 1 << 3, /* it has no effect on an opaque tunnel */
    FINDS_DAEMON = 1 << 4,    /* the daemon's clients read it */
    /* A group of hosts has one value: the least or the greatest that rules give its hosts. */
    GROUP_TAKES_LEAST = 1 << 5,
    GROUP_TAKES_MOST = 1 << 6,
    GROUP_WIDE = GROUP_TAKES_LEAST | GROUP_TAKES_MOST,
    /* In the system's file it names a file of the service's, so a private proxy ignores it. */
    SERVICE_FILE = 1 << 7,
};

/* A table ends with a row that has no name. */
struct setting {
    const char *name;
    const struct setting_type *type;
    size_t offset;
    double least, most;
    const char *initial; /* the default as a flag would write it; NULL leaves the field zero */
    unsigned traits;
    const struct setting *members; /* of a section; their offsets count from the same struct */
    const struct setting *items;   /* the keys of a list's sections */
};

/* One bit for each row of a table. */
typedef uint32_t setting_mask;

static inline setting_mask setting_bit(const struct setting *table, const struct setting *row)
{
    return (setting_mask)1 << (row - table);
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `row`
#define FOR_EACH_SETTING(row, table) for (const struct setting *row = (table); row->name; row++)

const struct setting *setting_find(const struct setting *table, const char *name);

/* These take the struct that the setting's field is in. */
bool setting_equal(const struct setting *setting, const void *a, const void *b);
/* Of a field that is a bool, an int or nanos. */
int64_t setting_magnitude(const struct setting *setting, const void *base);
void setting_copy(const struct setting *setting, void *to, const void *from);
/* Writes "name = value;" between `before` and `after`, or nothing for a key that is unset. */
void setting_print(const struct setting *setting, const void *base, const char *before,
                   const char *after, FILE *out);

/* Reads the section at reading->node into `base`. `found`, unless NULL, gets the keys it sets. */
bool settings_read(const struct reading *reading, const struct setting *table, void *base,
                   setting_mask *found);
bool settings_set_defaults(const struct reading *reading, const struct setting *table, void *base);
/* Reads a value that comes from `origin`, a flag or a variable, by the same rules as the file's. */
bool setting_read_text(const struct reading *reading, const struct setting *setting, void *base,
                       const char *origin, const char *text);

/* For the types' read functions. Those that can fail set the error, except for lack of memory,
 * which is what config_load reports if nobody has set one. */
struct place reading_place(const struct reading *reading);
bool reading_fail(const struct reading *reading, const char *format, ...) PRINTF_LIKE(2);
/* Quotes the value before the problem, unless it may be a URL with a password or a query. */
bool reading_fail_quoting(const struct reading *reading, const char *text, const char *problem);
/* Makes this text from the arena the field's value. False if it is NULL. */
bool reading_store(const struct reading *reading, char *text);
const char *reading_string(const struct reading *reading);
/* Calls `read` for each item of a list, or once for a value that stands alone. */
bool reading_each(const struct reading *reading, bool (*read)(const struct reading *item));

extern const struct setting_type section_type;
