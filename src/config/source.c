#include "config/source.h"

#include "base/file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEEPEST_BRACKET = 8,
    MOST_INCLUDES = 100,
    NOTHING = 0, /* kinds of token besides the punctuation marks */
    WORD = 'w',
    STRING = '"',
};

/* An open file. The one that included it goes on once it has ended. */
struct input {
    struct buffer text;
    const char *at;
    struct place place;
};

struct scanner {
    struct source *source;
    struct arena **arena;
    struct config_error *error;
    struct buffer copy;

    struct input inputs[MOST_INCLUDES + 1];
    struct input *input; /* the innermost */
    unsigned includes;

    char previous; /* the kind of the last token */
    struct place previous_place;
    struct {
        char closer;
        struct place place;
    } brackets[DEEPEST_BRACKET];
    unsigned depth;
};

bool place_fail(struct place place, struct config_error *error, const char *format, ...)
{
    char cause[sizeof error->text / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (place.line)
        snprintf(error->text, sizeof error->text, "%.480s:%u: %s", place.file, place.line, cause);
    else
        snprintf(error->text, sizeof error->text, "%.480s: %s", place.file, cause);
    return false;
}

char *place_resolve(struct place place, const char *path, struct arena **arena)
{
    const char *slash = path[0] == '/' ? NULL : strrchr(place.file, '/');
    return arena_printf(arena, "%.*s%s", slash ? (int)(slash + 1 - place.file) : 0, place.file,
                        path);
}

static struct place place_of_line(const struct source *source, size_t line)
{
    struct place place;
    size_t count = buffer_size(&source->places) / sizeof place;
    size_t index = MIN(MAX(line, 1), count) - 1;
    memcpy(&place, buffer_data(&source->places) + index * sizeof place, sizeof place);
    return place;
}

struct place source_place(const struct source *source, const config_setting_t *node)
{
    return place_of_line(source, config_setting_source_line(node));
}

static bool fail(const struct scanner *scanner, const char *cause)
{
    return place_fail(scanner->input->place, scanner->error, "%s", cause);
}

/* For the copy's next line. */
static bool note_place(struct scanner *scanner)
{
    return buffer_append(&scanner->source->places, &scanner->input->place, sizeof(struct place));
}

/*
 * Each token gets a line of its own, whose number leads back to its place. Only the one after a
 * string does not, because libconfig looks ahead to it before it notes the string's line.
 */
static bool emit(struct scanner *scanner, char kind, const char *text, size_t length)
{
    bool ok = true;
    if (scanner->previous != STRING || kind == WORD)
        ok = buffer_append_text(&scanner->copy, "\n") && note_place(scanner);
    scanner->previous = kind;
    scanner->previous_place = scanner->input->place;
    return ok && buffer_append(&scanner->copy, text, length);
}

static bool skip_block_comment(struct scanner *scanner)
{
    struct input *input = scanner->input;
    const char *end = strstr(input->at + 2, "*/");
    if (!end)
        return fail(scanner, "this comment is never closed with */");
    for (; input->at < end + 2; input->at++)
        input->place.line += *input->at == '\n';
    return true;
}

/* Moves past the string that starts here. No setting has a use for one that spans lines. */
static bool skip_string(struct scanner *scanner)
{
    const char *c = scanner->input->at + 1;
    for (; *c != '"'; c++) {
        if (!*c || *c == '\n')
            return fail(scanner, "a quote is not closed on this line");
        if (strncmp(c, "\\x00", 4) == 0)
            return fail(scanner, "a string cannot hold \\x00");
        if (*c == '\\' && (c[1] == '"' || c[1] == '\\'))
            c++;
    }
    scanner->input->at = c + 1;
    return true;
}

static char awaited_closer(const struct scanner *scanner)
{
    if (scanner->depth == 0)
        return NOTHING;
    return scanner->brackets[scanner->depth - 1].closer;
}

static bool scan_string(struct scanner *scanner)
{
    const char *start = scanner->input->at;
    if (!skip_string(scanner))
        return false;
    if (scanner->previous == STRING)
        return fail(scanner, "a comma is missing between two strings");
    /* libconfig would also refuse a string anywhere else, but leak it. */
    bool in_list = awaited_closer(scanner) == ')' || awaited_closer(scanner) == ']';
    if (!in_list && scanner->previous != '=' && scanner->previous != ':')
        return fail(scanner, "a string must follow \"key =\" or stand in a list in ( ) or [ ]");
    if (in_list && !strchr("([,", scanner->previous))
        return fail(scanner, "syntax error: a list holds values with commas between them");
    return emit(scanner, STRING, start, (size_t)(scanner->input->at - start));
}

/* A whole number that libconfig would wrap becomes one that is out of every setting's range. */
static bool emit_number(struct scanner *scanner, const char *start, const char *end)
{
    char *rest = NULL;
    long long whole = strtoll(start, &rest, strncasecmp(start, "0x", 2) == 0 ? 16 : 10);
    if (rest != start && rest + strspn(rest, "L") == end) {
        char text[sizeof "-2147483648"] = "1e99";
        if (whole >= INT32_MIN && whole <= INT32_MAX)
            snprintf(text, sizeof text, "%d", (int)whole);
        return emit(scanner, WORD, text, strlen(text));
    }
    (void)strtod(start, &rest);
    if (rest != end)
        return fail(scanner, "a number has no unit (times are in seconds), and text needs quotes");
    return emit(scanner, WORD, start, (size_t)(end - start));
}

static bool scan_word(struct scanner *scanner)
{
    const char *start = scanner->input->at;
    const char *end = start;
    while (isalnum((unsigned char)*end) || (*end && strchr("_-+.*", *end)))
        end++;
    scanner->input->at = end;
    if (!isalpha((unsigned char)*start))
        return emit_number(scanner, start, end);
    if (memchr(start, '.', (size_t)(end - start)))
        return fail(scanner, "text needs double quotes, and a key such as timeouts.idle is "
                             "written timeouts = { idle = ...; }");
    return emit(scanner, WORD, start, (size_t)(end - start));
}

static bool scan_punctuation(struct scanner *scanner)
{
    static const char openers[] = "([{";
    static const char closers[] = ")]}";
    char mark = *scanner->input->at++;
    const char *opener = strchr(openers, mark);
    if (opener) {
        if (scanner->depth == DEEPEST_BRACKET)
            return fail(scanner, "brackets are nested too deeply");
        scanner->brackets[scanner->depth].closer = closers[opener - openers];
        scanner->brackets[scanner->depth++].place = scanner->input->place;
    } else if (strchr(closers, mark)) {
        if (mark != awaited_closer(scanner))
            return place_fail(scanner->input->place, scanner->error,
                              "this %c does not match the last open bracket", mark);
        if (mark != '}' && scanner->previous == ',')
            return place_fail(scanner->previous_place, scanner->error,
                              "remove the comma after the last item of the list");
        scanner->depth--;
    }
    return emit(scanner, mark, &mark, 1);
}

static const char *open_input(struct input *input, const char *path)
{
    *input = (struct input){.place = {path, 1}};
    const char *problem = text_file_read(path, &input->text);
    input->at = buffer_data(&input->text);
    return problem;
}

static bool scan_include(struct scanner *scanner)
{
    struct input *input = scanner->input;
    input->at += strlen("@include");
    input->at += strspn(input->at, " \t");
    const char *quote = input->at;
    if (*quote != '"')
        return fail(scanner, "@include needs a file name in double quotes");
    if (!skip_string(scanner))
        return false;
    if (scanner->includes++ == MOST_INCLUDES)
        return fail(scanner, "more than 100 includes; does a file include itself?");

    char *name = arena_printf(scanner->arena, "%.*s", (int)(input->at - quote - 2), quote + 1);
    char *path = name ? place_resolve(input->place, name, scanner->arena) : NULL;
    if (!path)
        return false;
    const char *problem = open_input(++scanner->input, path);
    return !problem ||
           place_fail(input->place, scanner->error, "cannot include %s: %s", path, problem);
}

static bool scan_token(struct scanner *scanner)
{
    struct input *input = scanner->input;
    unsigned char c = (unsigned char)*input->at;
    if (isspace(c)) {
        input->place.line += c == '\n';
        input->at++;
        return true;
    }
    if (c == '#' || strncmp(input->at, "//", 2) == 0) {
        input->at = strchrnul(input->at, '\n');
        return true;
    }
    if (strncmp(input->at, "/*", 2) == 0)
        return skip_block_comment(scanner);
    if (strncmp(input->at, "@include", strlen("@include")) == 0)
        return scan_include(scanner);
    if (c == '"')
        return scan_string(scanner);
    if (!isascii(c))
        return fail(scanner, "a typographic quote, no-break space or other character that is "
                             "not ASCII stands outside a string");
    if (isalnum(c) || strchr("-+.", c))
        return scan_word(scanner);
    if (strchr("=:;,([{}])", c))
        return scan_punctuation(scanner);
    return fail(scanner, "syntax error: text needs double quotes");
}

static bool scan(struct scanner *scanner)
{
    while (*scanner->input->at || scanner->input > scanner->inputs) {
        if (!*scanner->input->at)
            buffer_free(&(scanner->input--)->text);
        else if (!scan_token(scanner))
            return false;
    }
    if (scanner->depth > 0)
        return place_fail(scanner->brackets[scanner->depth - 1].place, scanner->error,
                          "the bracket opened here is never closed with %c",
                          awaited_closer(scanner));
    return buffer_append(&scanner->copy, "", 1);
}

static bool parse(struct scanner *scanner)
{
    config_t *tree = &scanner->source->tree;
    if (config_read_string(tree, buffer_data(&scanner->copy)))
        return true;
    bool is_syntax = strcmp(config_error_text(tree), "syntax error") == 0;
    return place_fail(place_of_line(scanner->source, (size_t)config_error_line(tree)),
                      scanner->error, "%s%s", config_error_text(tree),
                      is_syntax ? ": write key = value; with text in double quotes, sections in "
                                  "{ } and lists of sections in ( )"
                                : "");
}

bool source_read(struct source *source, const char *path, struct arena **arena,
                 struct config_error *error)
{
    struct scanner scanner = {.source = source, .arena = arena, .error = error};
    scanner.input = scanner.inputs;
    const char *problem = open_input(scanner.input, path);
    bool ok = problem ? place_fail((struct place){path, 0}, error, "cannot read it: %s", problem)
                      : note_place(&scanner) && scan(&scanner) && parse(&scanner);
    for (struct input *input = scanner.inputs; input <= scanner.input; input++)
        buffer_free(&input->text);
    buffer_free(&scanner.copy);
    return ok;
}

void source_free(struct source *source)
{
    config_destroy(&source->tree);
    buffer_free(&source->places);
}
