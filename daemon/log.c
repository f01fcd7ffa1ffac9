#include "log.h"

#include <stdarg.h>
#include <syslog.h>

static bool quiet;

void log_set_quiet(void) {
    quiet = true;
}

PRINTF_LIKE(2, 0) static void write_line(int priority, const char *format, va_list arguments) {
    char text[2048];
    vsnprintf(text, sizeof(text), format, arguments);
    for (char *at = text; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
    /* The journal takes a line's priority from this prefix. */
    if (getenv("JOURNAL_STREAM") && getenv("NOTIFY_SOCKET"))
        fprintf(stderr, "<%d>%s\n", priority, text);
    else
        fprintf(stderr, "gpud: %s\n", text);
}

void log_info(const char *format, ...) {
    if (quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_INFO, format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_ERR, format, arguments);
    va_end(arguments);
}

void log_audit(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_NOTICE, format, arguments);
    va_end(arguments);
}

static void *must_have(void *memory) {
    if (!memory) {
        log_error("out of memory");
        abort();
    }
    return memory;
}

void *must_allocate(size_t size) {
    return must_have(calloc(1, size));
}

void *must_resize(void *memory, size_t size) {
    return must_have(realloc(memory, size));
}
