#include "cell_text.h"

#include "message.h"
#include "utf8.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define NUMBER_BYTES 40

void write_number(FILE *out, const struct cell *cell) {
    if (cell->type == CELL_INTEGER) {
        fprintf(out, "%" PRId64, cell->integer);
        return;
    }
    /* The shortest text that reads back the same. */
    char text[NUMBER_BYTES];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof(text), "%.*g", digits, cell->real);
        if (strtod(text, NULL) == cell->real)
            break;
    }
    fprintf(out, "%s%s", text, text[strspn(text, "-0123456789")] ? "" : ".0");
}

void write_hex(FILE *out, const struct cell *cell) {
    for (uint32_t i = 0; i < cell->length; i++)
        fprintf(out, "%02x", (unsigned char)cell->bytes[i]);
}

static bool is_plain(char c) {
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
}

void write_json_text(FILE *out, const char *text, size_t length) {
    fputc('"', out);
    for (size_t i = 0; i < length;) {
        size_t plain = 0;
        while (i + plain < length && is_plain(text[i + plain]))
            plain++;
        fwrite(text + i, 1, plain, out);
        i += plain;
        if (i == length)
            break;
        uint32_t c = UTF8_REPLACEMENT;
        size_t size = utf8_decode(text + i, length - i, &c);
        if (c == '"' || c == '\\')
            fprintf(out, "\\%c", (int)c);
        else if (size == 0 || acts_on_terminal(c))
            fprintf(out, "\\u%04x", c);
        else
            fwrite(text + i, 1, size, out);
        i += MAX(size, 1);
    }
    fputc('"', out);
}

void write_json_cell(FILE *out, const struct cell *cell) {
    if (cell->type == CELL_TEXT) {
        write_json_text(out, cell->bytes, cell->length);
    } else if (cell->type == CELL_BLOB) {
        fputc('"', out);
        write_hex(out, cell);
        fputc('"', out);
    } else if (cell->type == CELL_NULL || (cell->type == CELL_REAL && !isfinite(cell->real))) {
        fputs("null", out);
    } else {
        write_number(out, cell);
    }
}
