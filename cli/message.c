#include "message.h"

#include "utf8.h"

#include <stdarg.h>
#include <string.h>
#include <wchar.h>

bool acts_on_terminal(uint32_t c) {
    return c < ' ' || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

size_t write_escaped(FILE *out, const char *text, size_t length) {
    size_t width = 0;
    for (size_t i = 0; i < length;) {
        uint32_t c = 0;
        size_t size = utf8_decode(text + i, length - i, &c);
        char escape[12] = "";
        if (size == 1 && (c == '\n' || c == '\t' || c == '\r'))
            snprintf(escape, sizeof(escape), "\\%c", c == '\n' ? 'n' : c == '\t' ? 't' : 'r');
        else if (size == 0 || (size == 1 && acts_on_terminal(c)))
            snprintf(escape, sizeof(escape), "\\x%02x", (unsigned char)text[i]);
        else if (acts_on_terminal(c))
            snprintf(escape, sizeof(escape), "\\u%04x", c);

        int columns = *escape ? (int)strlen(escape) : wcwidth((wchar_t)c);
        width += columns < 0 ? 1 : (size_t)columns;
        if (out && *escape)
            fputs(escape, out);
        else if (out)
            fwrite(text + i, 1, size, out);
        i += MAX(size, 1);
    }
    return width;
}

void say_progress(const char *doing) {
    static bool showing;
    if (showing)
        fputs("\r\033[K", stderr);
    showing = doing && isatty(STDERR_FILENO);
    if (showing)
        fprintf(stderr, "gpuctl: %s...", doing);
    fflush(stderr);
}

PRINTF_LIKE(1, 0) static void begin_line(const char *format, va_list arguments) {
    char text[2048];
    vsnprintf(text, sizeof(text), format, arguments);
    say_progress(NULL);
    fputs("gpuctl: ", stderr);
    write_escaped(stderr, text, strlen(text));
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    begin_line(format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

int say_failure(const struct failure *failure) {
    say("%s", failure->text);
    return EXIT_FAILURE;
}

int say_usage(const char *verb, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    begin_line(format, arguments);
    va_end(arguments);
    fprintf(stderr, "; see gpuctl %s%s--help\n", verb ? verb : "", verb ? " " : "");
    return EXIT_USAGE;
}

void *must(void *memory) {
    if (!memory) {
        say("out of memory");
        exit(EXIT_FAILURE);
    }
    return memory;
}
