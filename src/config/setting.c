#include "config/setting.h"

#include "config/unknown_key.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_KEY = 64
};

const struct setting *setting_find(const struct setting *table, const char *name)
{
    FOR_EACH_SETTING (setting, table)
        if (strcmp(setting->name, name) == 0)
            return setting;
    return NULL;
}

static const void *field_in(const struct setting *setting, const void *base)
{
    return (const char *)base + setting->offset;
}

static const void *pointer_in(const struct setting *setting, const void *base)
{
    const void *pointer = NULL;
    memcpy(&pointer, field_in(setting, base), sizeof pointer);
    return pointer;
}

bool setting_equal(const struct setting *setting, const void *a, const void *b)
{
    if (setting->type->is_text && pointer_in(setting, a) && pointer_in(setting, b))
        return strcmp(pointer_in(setting, a), pointer_in(setting, b)) == 0;
    return memcmp(field_in(setting, a), field_in(setting, b), setting->type->size) == 0;
}

int64_t setting_magnitude(const struct setting *setting, const void *base)
{
    const void *field = field_in(setting, base);
    if (setting->type->size == sizeof(bool))
        return *(const bool *)field;
    return setting->type->size == sizeof(int) ? *(const int *)field : *(const nanos *)field;
}

void setting_copy(const struct setting *setting, void *to, const void *from)
{
    memcpy((char *)to + setting->offset, field_in(setting, from), setting->type->size);
}

static bool is_unset(const struct setting *setting, const void *base)
{
    return (setting->traits & OPTIONAL) && !pointer_in(setting, base);
}

static bool has_nothing_to_print(const struct setting *setting, const void *base)
{
    if (!setting->members)
        return is_unset(setting, base);
    FOR_EACH_SETTING (member, setting->members)
        if (!is_unset(member, base))
            return false;
    return true;
}

void setting_print(const struct setting *setting, const void *base, const char *before,
                   const char *after, FILE *out)
{
    if (has_nothing_to_print(setting, base))
        return;
    fprintf(out, "%s%s = ", before, setting->name);
    setting->type->print(setting, field_in(setting, base), out);
    fprintf(out, ";%s", after);
}

struct place reading_place(const struct reading *reading)
{
    if (reading->origin)
        return (struct place){reading->origin, 0};
    return source_place(reading->source, reading->node);
}

static const config_setting_t *nearest_named(const config_setting_t *node)
{
    while (node && !config_setting_name(node))
        node = config_setting_parent(node);
    return node;
}

bool reading_fail(const struct reading *reading, const char *format, ...)
{
    char cause[sizeof reading->error->text / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    struct place place = reading_place(reading);
    if (reading->origin) {
        reading->error->is_usage = reading->origin[0] == '-';
        return place_fail(place, reading->error, "%s", cause);
    }
    const config_setting_t *key = nearest_named(reading->node);
    const config_setting_t *section = nearest_named(config_setting_parent(key));
    return place_fail(place, reading->error, "%s%s%.*s: %s",
                      section ? config_setting_name(section) : "", section ? "." : "", LONGEST_KEY,
                      config_setting_name(key), cause);
}

bool reading_fail_quoting(const struct reading *reading, const char *text, const char *problem)
{
    if (strpbrk(text, "@?"))
        return reading_fail(reading, "%s", problem);
    return reading_fail(reading, "\"%.100s\": %s", text, problem);
}

bool reading_store(const struct reading *reading, char *text)
{
    *(char **)reading->field = text;
    return text != NULL;
}

const char *reading_string(const struct reading *reading)
{
    const char *text = config_setting_get_string(reading->node);
    if (!text) {
        reading_fail(reading, "must be a string in double quotes");
        return NULL;
    }
    for (const char *c = text; *c; c++) {
        if (iscntrl((unsigned char)*c)) {
            reading_fail(reading, "must not hold a control character");
            return NULL;
        }
    }
    return text;
}

bool reading_each(const struct reading *reading, bool (*read)(const struct reading *item))
{
    if (!config_setting_is_list(reading->node) && !config_setting_is_array(reading->node))
        return read(reading);
    struct reading item = *reading;
    for (unsigned i = 0; (item.node = config_setting_get_elem(reading->node, i)); i++)
        if (!read(&item))
            return false;
    return true;
}

static bool read_value(const struct reading *reading)
{
    const struct setting_type *type = reading->setting->type;
    return type->takes_list ? reading_each(reading, type->read) : type->read(reading);
}

/* `setting` is NULL for an unknown key. */
static bool is_ignored(const struct setting *setting, const struct reading *reading)
{
    unsigned traits = setting ? setting->traits : 0;
    return (traits & reading->ignored_traits) ||
           (reading->overrides->only_for_clients && !(traits & FINDS_DAEMON));
}

bool settings_read(const struct reading *reading, const struct setting *table, void *base,
                   setting_mask *found)
{
    if (!config_setting_is_group(reading->node))
        return reading_fail(reading, "must be a section, as in { %s = ...; }", table->name);
    struct reading member = *reading;
    for (unsigned i = 0; (member.node = config_setting_get_elem(reading->node, i)); i++) {
        member.setting = setting_find(table, config_setting_name(member.node));
        if (is_ignored(member.setting, reading))
            continue;
        if (!member.setting) {
            char cause[UNKNOWN_KEY_SIZE];
            unknown_key_explain(&member, table, cause);
            return reading_fail(&member, "%s", cause);
        }
        member.field = (char *)base + member.setting->offset;
        if (!read_value(&member))
            return false;
        if (found)
            *found |= setting_bit(table, member.setting);
    }
    return true;
}

static config_setting_t *add_node(config_t *tree, const struct setting *setting, const char *text)
{
    char *rest = NULL;
    double number = strtod(text, &rest);
    bool is_number = setting->type->is_number && rest != text && !*rest;
    config_setting_t *node = config_setting_add(config_root_setting(tree), setting->name,
                                                is_number ? CONFIG_TYPE_FLOAT : CONFIG_TYPE_STRING);
    if (node && is_number)
        config_setting_set_float(node, number);
    else if (node)
        config_setting_set_string(node, text);
    return node;
}

bool setting_read_text(const struct reading *reading, const struct setting *setting, void *base,
                       const char *origin, const char *text)
{
    SCOPED(config_destroy) config_t tree = {0};
    config_init(&tree);
    struct reading value = *reading;
    value.origin = origin;
    value.setting = setting;
    value.field = (char *)base + setting->offset;
    value.node = add_node(&tree, setting, text);
    return value.node && read_value(&value);
}

static bool set_default(const struct reading *reading, const struct setting *setting, void *base)
{
    return !setting->initial ||
           setting_read_text(reading, setting, base, setting->name, setting->initial);
}

bool settings_set_defaults(const struct reading *reading, const struct setting *table, void *base)
{
    FOR_EACH_SETTING (setting, table) {
        if (!set_default(reading, setting, base))
            return false;
        if (!setting->members)
            continue;
        FOR_EACH_SETTING (member, setting->members)
            if (!set_default(reading, member, base))
                return false;
    }
    return true;
}

static bool read_section(const struct reading *reading)
{
    return settings_read(reading, reading->setting->members, reading->field, NULL);
}

static void print_section(const struct setting *setting, const void *field, FILE *out)
{
    fputs("{\n", out);
    FOR_EACH_SETTING (member, setting->members)
        setting_print(member, field, "  ", "\n", out);
    fputs("}", out);
}

const struct setting_type section_type = {.read = read_section, .print = print_section};
