#include "failure.h"

#include <stdarg.h>

int fail(struct failure *failure, int error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->text, sizeof(failure->text), format, arguments);
    va_end(arguments);
    return error;
}
