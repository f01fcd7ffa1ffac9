#include "units.h"

#include "base.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define EPOCH_DIGITS 19

/* A unit's spellings are separated by spaces; the first is the one that is printed. */
struct unit {
    const char *spellings;
    double factor;
};

static const struct unit size_units[] = {
    {"B byte bytes", 1},  {"KiB K KB", 0x1p10}, {"MiB M MB", 0x1p20},
    {"GiB G GB", 0x1p30}, {"TiB T TB", 0x1p40}, {NULL, 0},
};

static const struct unit duration_units[] = {
    {"ns", 1},
    {"us \u00b5s \u03bcs", 1e3},
    {"ms msec", 1e6},
    {"s sec secs second seconds", 1e9},
    {"min m mins minute minutes", 60e9},
    {"h hr hour hours", 3600e9},
    {"d day days", 86400e9},
    {NULL, 0},
};

static bool is_spelled(const struct unit *unit, const char *word) {
    for (const char *at = unit->spellings; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        if (strlen(word) == length && strncasecmp(at, word, length) == 0)
            return true;
        at += length;
    }
    return false;
}

static int parse(const char *text, const struct unit *units, double divisor, uint64_t *result) {
    char *end;
    double number = strtod(text, &end);
    /* strtod also takes signs, exponents, hex and "inf". */
    if (end == text || end != text + strspn(text, "0123456789."))
        return -EINVAL;
    end += strspn(end, " \t");
    for (const struct unit *unit = units; unit->spellings; unit++) {
        if (!is_spelled(unit, end))
            continue;
        double value = number * unit->factor;
        if (value < divisor || value > 0x1p62)
            return -ERANGE;
        *result = (uint64_t)(value / divisor + 0.5);
        return 0;
    }
    return -EINVAL;
}

int units_parse_size(const char *text, uint64_t *bytes) {
    return parse(text, size_units, 1, bytes);
}

int units_parse_duration(const char *text, uint64_t *duration_ms) {
    return parse(text, duration_units, 1e6, duration_ms);
}

int units_parse_time(const char *text, uint64_t *time_ns) {
    size_t digits = strspn(text, "0123456789");
    if (!text[digits] && digits >= EPOCH_DIGITS)
        return units_parse_count(text, INT64_MAX, time_ns);
    int r = parse(text, duration_units, 1, time_ns);
    bool zero = *text == '0' && strtod(text, NULL) == 0 && (r == -ERANGE || !text[digits]);
    if (zero)
        *time_ns = 0;
    return zero ? 0 : r;
}

int units_parse_count(const char *text, uint64_t max, uint64_t *count) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end)
        return -EINVAL;
    if (errno || value < 1 || value > max)
        return -ERANGE;
    *count = value;
    return 0;
}

int units_parse_percent(const char *text, double *percent) {
    char *end;
    double number = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789.") ||
        strcmp(end + strspn(end, " "), "%") != 0)
        return -EINVAL;
    *percent = number;
    return 0;
}

static const char *format(double value, const struct unit *units, char text[UNITS_TEXT_BYTES]) {
    const struct unit *unit = units;
    /* 999.6 us would show as 1000 us. */
    while (unit[1].spellings &&
           fabs(value) >=
               unit[1].factor - (unit[1].factor >= 100 * unit->factor ? unit->factor / 2 : 0))
        unit++;
    value /= unit->factor;
    int decimals = unit == units || fabs(value) >= 100 ? 0 : fabs(value) >= 10 ? 1 : 2;
    snprintf(text, UNITS_TEXT_BYTES, "%.*f %.*s", decimals, value,
             (int)strcspn(unit->spellings, " "), unit->spellings);
    return text;
}

const char *units_format_size(uint64_t bytes, char text[UNITS_TEXT_BYTES]) {
    return format((double)bytes, size_units, text);
}

const char *units_format_duration(int64_t duration_ns, char text[UNITS_TEXT_BYTES]) {
    return format((double)duration_ns, duration_units, text);
}
