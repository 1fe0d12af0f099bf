#include "config/config.h"

#include "config/listeners.h"
#include "config/rules.h"
#include "config/schema.h"
#include "config/urls.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char system_file[] = SYSCONFDIR "/headgate/headgate.conf";

bool config_fail(struct config_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}

/* A file that is there but unreadable, or a dangling link, is an error rather than skipped. */
static bool is_present(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

static const char *find_file(char own[PATH_MAX])
{
    const char *config_home = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    own[0] = '\0';
    if (config_home && config_home[0] == '/')
        snprintf(own, PATH_MAX, "%s/headgate/headgate.conf", config_home);
    else if (home && home[0] == '/')
        snprintf(own, PATH_MAX, "%s/.config/headgate/headgate.conf", home);
    if (is_present(own))
        return own;
    return is_present(system_file) ? system_file : NULL;
}

static bool read_file(struct reading *reading, struct source *source, const char *path)
{
    struct config *config = reading->config;
    config->path = arena_printf(&config->arena, "%s", path);
    if (!config->path || !source_read(source, config->path, &config->arena, reading->error))
        return false;
    reading->node = config_root_setting(&source->tree);
    return settings_read(reading, file_settings, config, NULL);
}

static bool read_flag(const struct reading *reading, const char *key, const char *flag,
                      const char *text)
{
    return !text || setting_read_text(reading, setting_find(file_settings, key), reading->config,
                                      flag, text);
}

static bool fill(struct config *config, const char *path, const struct config_overrides *overrides,
                 struct config_error *error)
{
    SCOPED(source_free) struct source source = {0};
    config_init(&source.tree);
    struct reading reading = {config, overrides, error, .source = &source,
                              .file_keys = file_settings};
    if (overrides->is_private)
        reading.ignored_traits = DAEMON_ONLY | (path == system_file ? SERVICE_FILE : 0);
    return settings_set_defaults(&reading, file_settings, config) &&
           (!path || read_file(&reading, &source, path)) &&
           read_flag(&reading, "max_requests", "--max-requests", overrides->max_requests) &&
           read_flag(&reading, "max_requests_per_host", "--max-requests-per-host",
                     overrides->max_requests_per_host) &&
           listeners_finish(&reading) && rules_finish(&reading) && parent_finish(&reading);
}

struct config *config_load(const char *path, const struct config_overrides *overrides,
                           struct config_error *error)
{
    static const struct config_overrides none;
    static atomic_uint loaded;
    /* Whatever fails for another cause says so. */
    *error = (struct config_error){.text = "out of memory"};
    struct config *config = calloc(1, sizeof *config);
    if (!config)
        return NULL;
    atomic_init(&config->references, 1);
    config->generation = ++loaded;

    char found[PATH_MAX];
    if (fill(config, path ? path : find_file(found), overrides ? overrides : &none, error))
        return config;
    config_release(config);
    return NULL;
}

struct config *config_hold(struct config *config)
{
    atomic_fetch_add_explicit(&config->references, 1, memory_order_relaxed);
    return config;
}

void config_release(struct config *config)
{
    if (!config || atomic_fetch_sub_explicit(&config->references, 1, memory_order_acq_rel) > 1)
        return;
    arena_free(config->arena);
    free(config);
}

static void name_if_changed(const char *section, const struct setting *setting,
                            const struct config *running, const struct config *loaded,
                            char names[SETTING_NAMES_SIZE])
{
    if (!(setting->traits & NEEDS_RESTART) || setting_equal(setting, running, loaded))
        return;
    size_t used = strlen(names);
    snprintf(names + used, SETTING_NAMES_SIZE - used, "%s%s%s%s", used ? ", " : "", section,
             *section ? "." : "", setting->name);
}

bool config_needs_restart(const struct config *running, const struct config *loaded,
                          char names[SETTING_NAMES_SIZE])
{
    names[0] = '\0';
    FOR_EACH_SETTING (setting, file_settings) {
        name_if_changed("", setting, running, loaded, names);
        if (!setting->members)
            continue;
        FOR_EACH_SETTING (member, setting->members)
            name_if_changed(setting->name, member, running, loaded, names);
    }
    return names[0] != '\0';
}
