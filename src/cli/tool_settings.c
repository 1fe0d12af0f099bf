#include "cli/tool_settings.h"

#include "base/file.h"
#include "cli/environment.h"

#include <ctype.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_FILES = 256 /* includes may form a circle */
};

/* What follows the key, if the text begins with it. */
static char *after_key(char *text, const char *key)
{
    for (; *key; key++, text++) {
        text += strspn(text, "-_");
        key += strspn(key, "-_");
        if (tolower((unsigned char)*text) != tolower((unsigned char)*key))
            return NULL;
    }
    return *text && strchr(" \t=:", *text) ? text + strspn(text, " \t=:") : NULL;
}

/* The key may be the last part of a name, as in http.cainfo and Acquire::https::CAInfo. */
static char *value_in(char *line, const char *key)
{
    line += strspn(line, " \t");
    if (strchr("#;/", *line))
        return NULL;
    char *value = after_key(line, key);
    for (char *at = line; !value && *at && *at != '=' && *at != '"'; at++)
        if (strchr(".:{] \t", *at))
            value = after_key(at + 1, key);
    if (!value)
        return NULL;

    bool is_quoted = *value == '"' || *value == '\'';
    value += is_quoted;
    size_t length = strcspn(value, !is_quoted ? "#;" : value[-1] == '"' ? "\"" : "'");
    while (length > 0 && isspace((unsigned char)value[length - 1]))
        length--;
    value[length] = '\0';
    return length ? value : NULL;
}

/* A relative path is taken to begin in the first `length` bytes of `base`. */
static void add_path(const char *value, const char *base, size_t length, struct paths *paths)
{
    char path[PATH_MAX];
    if (strncmp(value, "~/", 2) == 0 || strncmp(value, "${HOME}/", strlen("${HOME}/")) == 0)
        snprintf(path, sizeof path, "%s%s", getenv("HOME") ?: "", strchr(value, '/'));
    else
        snprintf(path, sizeof path, "%.*s%s", *value == '/' ? 0 : (int)length, base, value);
    argz_add(&paths->all, &paths->size, path);
}

static void read_file(const struct tool_setting *setting, const char *name, struct paths *values,
                      struct paths *files)
{
    char file[PATH_MAX]; /* `name` moves as the files grow */
    snprintf(file, sizeof file, "%s", name);
    const char *slash = strrchr(file, '/');
    SCOPED(buffer_free) struct buffer text = {0};
    char *rest = text_file_read(file, &text) ? NULL : buffer_data(&text);
    for (char *line = NULL; (line = strsep(&rest, "\n"));) {
        const char *value = value_in(line, setting->key);
        if (value)
            add_path(value, "", 0, values);
        else if (setting->include && (value = value_in(line, setting->include)))
            add_path(value, file, slash ? (size_t)(slash + 1 - file) : 0, files);
    }
}

/* `base` is a name, and only `pattern` a pattern. */
static void add_files(struct paths *files, const char *base, const char *pattern)
{
    char path[PATH_MAX];
    SCOPED(globfree) glob_t found = {0};
    snprintf(path, sizeof path, "%s%s", base, pattern);
    if (!strchr(pattern, '*'))
        argz_add(&files->all, &files->size, path);
    else if (glob(path, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            argz_add(&files->all, &files->size, found.gl_pathv[i]);
}

/* Whether the first part of `rest` is this user's or root's: anyone can make /tmp/.git. */
static bool is_own_entry(const char *base, const char *rest)
{
    char path[2 * PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s%.*s", base, (int)strcspn(rest + 1, "/") + 1, rest);
    return lstat(path, &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0);
}

static void expand(struct paths *files, const char *pattern, bool with_project)
{
    char base[PATH_MAX];
    const char *rest = strchrnul(pattern, '/');
    if (*pattern == '$') {
        snprintf(base, sizeof base, "%.*s", (int)(rest - pattern - 1), pattern + 1);
        if (variable_value(base))
            add_files(files, variable_value(base), rest);
    } else if (*pattern == '/') {
        add_files(files, "", pattern);
    } else if (with_project && getcwd(base, sizeof base)) {
        for (char *end = strchr(base, '\0'); end; end = strrchr(base, '/')) {
            *end = '\0';
            if (is_own_entry(base, rest))
                add_files(files, base, rest);
        }
    }
}

struct paths tool_setting_find(const struct tool_setting *setting, bool with_project)
{
    SCOPED(paths_free) struct paths files = {0}; /* which grow with each include */
    struct paths values = {0};
    char *patterns = setting->key ? strdup(setting->files) : NULL;
    for (char *rest = patterns, *pattern = NULL; (pattern = strsep(&rest, " "));)
        expand(&files, pattern, with_project);
    free(patterns);

    for (size_t at = 0, count = 0; at < files.size && count < MOST_FILES; count++) {
        read_file(setting, files.all + at, &values, &files);
        at += strlen(files.all + at) + 1;
    }
    return values;
}
