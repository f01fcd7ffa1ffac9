#include "message.h"

#include "utf8.h"

#include <stdarg.h>
#include <string.h>
#include <wchar.h>

#define PROGRESS_PERIOD_NS (100 * NS_PER_MS)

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

static struct {
    bool showing;
    int64_t shown_ns;
    int64_t since_ns; /* 0 until say_still_working is called */
} progress;

void say_progress(const char *doing) {
    if (progress.showing)
        fputs("\r\033[K", stderr);
    progress.showing = doing && isatty(STDERR_FILENO);
    if (progress.showing)
        fprintf(stderr, "gpuctl: %s...", doing);
    progress.shown_ns = monotonic_ns();
    fflush(stderr);
}

void say_share(const char *doing, int64_t done, int64_t all) {
    char text[128];
    if (monotonic_ns() - progress.shown_ns < PROGRESS_PERIOD_NS)
        return;
    snprintf(text, sizeof(text), "%s, %d%%", doing, (int)MIN(100 * done / MAX(all, 1), 99));
    say_progress(text);
}

void say_still_working(void) {
    char text[64];
    int64_t now_ns = monotonic_ns();
    progress.since_ns = progress.since_ns ? progress.since_ns : now_ns;
    if (now_ns - progress.shown_ns < NS_PER_S)
        return;
    snprintf(text, sizeof(text), "scanning, %d s", (int)((now_ns - progress.since_ns) / NS_PER_S));
    say_progress(text);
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
