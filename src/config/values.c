#include "config/values.h"

#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <sys/un.h>

static bool read_boolean(const struct reading *reading)
{
    if (config_setting_type(reading->node) != CONFIG_TYPE_BOOL)
        return reading_fail(reading, "must be true or false, without quotes");
    *(bool *)reading->field = config_setting_get_bool(reading->node);
    return true;
}

static void print_boolean(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    fputs(*(const bool *)field ? "true" : "false", out);
}

const struct setting_type boolean_type = {sizeof(bool), .read = read_boolean,
                                          .print = print_boolean};

/* NAN for what is not a number within the setting's range. */
static double number_in_range(const struct reading *reading)
{
    double number = NAN;
    if (config_setting_type(reading->node) == CONFIG_TYPE_INT)
        number = config_setting_get_int(reading->node);
    else if (config_setting_type(reading->node) == CONFIG_TYPE_FLOAT)
        number = config_setting_get_float(reading->node);
    return number >= reading->setting->least && number <= reading->setting->most ? number : NAN;
}

static bool fail_range(const struct reading *reading, const char *what)
{
    bool is_quoted = !reading->origin && config_setting_get_string(reading->node);
    return reading_fail(reading, "must be %s from %.10g to %.10g%s", what, reading->setting->least,
                        reading->setting->most, is_quoted ? ", without quotes" : "");
}

/* The field is an int, or an unsigned whose range an int holds. */
static bool read_whole(const struct reading *reading)
{
    double number = number_in_range(reading);
    if (number != floor(number))
        return fail_range(reading, "a whole number");
    *(int *)reading->field = (int)number;
    return true;
}

static void print_whole(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    fprintf(out, "%d", *(const int *)field);
}

const struct setting_type whole_type = {sizeof(int), .is_number = true, .read = read_whole,
                                        .print = print_whole};

static bool read_seconds(const struct reading *reading)
{
    double seconds = number_in_range(reading);
    if (isnan(seconds))
        return fail_range(reading, "a number of seconds");
    /* Zero often means "never", so nothing else may round to it. */
    *(nanos *)reading->field = seconds > 0 ? MAX(llround(seconds * (double)SECOND), 1) : 0;
    return true;
}

static void print_seconds(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    fprintf(out, "%.12g", to_seconds(*(const nanos *)field));
}

const struct setting_type seconds_type = {sizeof(nanos), .is_number = true, .read = read_seconds,
                                          .print = print_seconds};

/* The field is an enumeration of two, and the type has their names. */
static bool read_word(const struct reading *reading)
{
    const char *const *words = reading->setting->type->words;
    const char *text = config_setting_get_string(reading->node);
    for (int i = 0; text && i < 2; i++) {
        if (strcmp(text, words[i]) == 0) {
            *(int *)reading->field = i;
            return true;
        }
    }
    return reading_fail(reading, "must be \"%s\" or \"%s\"", words[0], words[1]);
}

static void print_word(const struct setting *setting, const void *field, FILE *out)
{
    fprintf(out, "\"%s\"", setting->type->words[*(const int *)field]);
}

const struct setting_type tunnel_count_type = {
    sizeof(enum tunnel_count), .read = read_word, .print = print_word,
    .words = {[COUNT_REQUESTS] = "requests", [COUNT_CONNECTIONS] = "connections"}};

const struct setting_type quota_owner_type = {
    sizeof(enum quota_owner), .read = read_word, .print = print_word,
    .words = {[PER_HOST] = "host", [PER_CREDENTIAL] = "credential"}};

static bool read_inspection(const struct reading *reading)
{
    const char *text = config_setting_get_string(reading->node);
    enum inspection *inspection = reading->field;
    if (config_setting_type(reading->node) == CONFIG_TYPE_BOOL)
        *inspection = config_setting_get_bool(reading->node) ? INSPECT_ALWAYS : INSPECT_NEVER;
    else if (text && strcmp(text, "auto") == 0)
        *inspection = INSPECT_AUTO;
    else
        return reading_fail(reading, "must be true or false, without quotes, or \"auto\"");
    return true;
}

static void print_inspection(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    static const char *const words[] = {
        [INSPECT_AUTO] = "\"auto\"", [INSPECT_NEVER] = "false", [INSPECT_ALWAYS] = "true"};
    fputs(words[*(const enum inspection *)field], out);
}

const struct setting_type inspection_type = {sizeof(enum inspection), .read = read_inspection,
                                             .print = print_inspection};

/* text_escape's \xNN is also libconfig's. */
void print_string(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    char escaped[ESCAPED_SIZE(NAME_MAX)];
    const char *text = *(char *const *)field;
    fputc('"', out);
    while (text && *text) {
        size_t length = MIN(strcspn(text, "\"\\"), NAME_MAX);
        if (length == 0) {
            fprintf(out, "\\%c", *text++);
            continue;
        }
        text_escape(escaped, sizeof escaped, text, length);
        fputs(escaped, out);
        text += length;
    }
    fputc('"', out);
}

static bool keep_string(const struct reading *reading, const char *text)
{
    return reading_store(reading, arena_printf(&reading->config->arena, "%s", text));
}

/* An empty name is no group: with it a rule takes hosts out of a wider rule's. */
static bool read_group_name(const struct reading *reading)
{
    const char *name = reading_string(reading);
    if (!name)
        return false;
    for (const char *c = name; *c; c++)
        if (!isascii((unsigned char)*c) || !(isalnum((unsigned char)*c) || strchr("-_. ", *c)))
            return reading_fail(reading, "may hold only ASCII letters, digits, spaces and - _ .");
    if ((double)strlen(name) > reading->setting->most)
        return reading_fail(reading, "may be at most %.0f characters long", reading->setting->most);
    return !*name || keep_string(reading, name);
}

const struct setting_type group_name_type = TEXT_TYPE(read_group_name, print_string);

static bool read_path(const struct reading *reading)
{
    const char *path = reading_string(reading);
    if (!path)
        return false;
    if (!*path)
        return reading_fail(reading, "must not be empty; leave the key out to unset it");
    if (*path == '~')
        return reading_fail(reading, "~ is not expanded; write the path in full");
    return reading_store(reading,
                         place_resolve(reading_place(reading), path, &reading->config->arena));
}

const struct setting_type path_type = TEXT_TYPE(read_path, print_string);

static bool read_log_path(const struct reading *reading)
{
    const char *path = config_setting_get_string(reading->node);
    return path && strcmp(path, "-") == 0 ? keep_string(reading, path) : read_path(reading);
}

const struct setting_type log_path_type = TEXT_TYPE(read_log_path, print_string);

static bool read_socket_path(const struct reading *reading)
{
    const size_t longest = sizeof((struct sockaddr_un *)NULL)->sun_path - 1;
    return read_path(reading) &&
           (strlen(*(char **)reading->field) <= longest ||
            reading_fail(reading, "a socket's path may be at most %zu bytes long", longest));
}

const struct setting_type socket_path_type = TEXT_TYPE(read_socket_path, print_string);

static const char *check_certificates(const char *pem)
{
    BIO *input = BIO_new_mem_buf(pem, -1);
    if (!input)
        return "out of memory";
    unsigned count = 0;
    /* The empty pass phrase keeps an encrypted block from prompting for one. */
    for (X509 *certificate; (certificate = PEM_read_bio_X509_AUX(input, NULL, NULL, (char[]){""}));
         count++)
        X509_free(certificate);
    BIO_free(input);
    bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    if (!reached_end)
        return "it holds a damaged certificate";
    return count ? NULL : "it holds no PEM certificate";
}

static bool read_ca_file(const struct reading *reading)
{
    if (!read_path(reading))
        return false;
    const char *path = *(char **)reading->field;
    SCOPED(buffer_free) struct buffer pem = {0};
    const char *problem = text_file_read(path, &pem);
    if (!problem)
        problem = check_certificates(buffer_data(&pem));
    return !problem ||
           reading_fail(reading, "cannot use %s as PEM certificates: %s", path, problem);
}

const struct setting_type ca_file_type = TEXT_TYPE(read_ca_file, print_string);

static const char *pattern_misfit(const struct setting_type *type, const struct pattern *pattern)
{
    if (type == &clients_type && pattern->kind != PATTERN_RANGE && pattern->kind != PATTERN_ANY)
        return "clients are known by address, not by name";
    if (type == &clients_type && pattern->port)
        return "a client has no port";
    if (type == &hosts_type && pattern->port && !pattern_is_loopback(pattern))
        return "leave out the port: a pattern matches every port, and only loopback may name one";
    return NULL;
}

static bool read_pattern(const struct reading *reading)
{
    const char *text = reading_string(reading);
    if (!text)
        return false;
    struct pattern pattern;
    const char *problem = pattern_parse(text, &pattern);
    if (!problem)
        problem = pattern_misfit(reading->setting->type, &pattern);
    if (problem)
        return reading_fail_quoting(reading, text, problem);
    return pattern_set_add(reading->field, &pattern, &reading->config->arena) != NULL;
}

static void print_patterns(UNUSED const struct setting *setting, const void *field, FILE *out)
{
    const char *separator = "[ ";
    struct pattern pattern;
    char text[PATTERN_TEXT_SIZE];
    const void *cursor = NULL;
    while (pattern_set_next(*(struct pattern_set *const *)field, &cursor, &pattern)) {
        fprintf(out, "%s\"%s\"", separator, pattern_format(&pattern, text));
        separator = ", ";
    }
    fputs(" ]", out);
}

#define PATTERNS .takes_list = true, .read = read_pattern, .print = print_patterns
const struct setting_type hosts_type = {PATTERNS};
const struct setting_type destinations_type = {PATTERNS};
const struct setting_type clients_type = {PATTERNS};
