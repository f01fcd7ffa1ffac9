#include "clock_time.h"

#include <string.h>

/* Earlier times could not be told from a session's own. */
#define FIRST_YEAR 2002
#define LAST_YEAR 2200

/* Returns where the format ended, or NULL with `fields` as they were. */
static const char *take(const char *text, const char *format, struct tm *fields) {
    struct tm taken = *fields;
    const char *end = strptime(text, format, &taken);
    if (end)
        *fields = taken;
    return end;
}

static const char *take_hour(const char *text, struct tm *fields) {
    const char *end = take(text, "%H:%M:%S", fields);
    return end ? end : take(text, "%H:%M", fields);
}

/* `offset` is NULL for local time. */
static time_t resolve(struct tm fields, const long *offset) {
    fields.tm_isdst = -1;
    return offset ? timegm(&fields) - *offset : mktime(&fields);
}

static bool is_real_date(struct tm fields) {
    int day = fields.tm_mday;
    timegm(&fields);
    return fields.tm_mday == day && fields.tm_year + 1900 >= FIRST_YEAR &&
           fields.tm_year + 1900 <= LAST_YEAR;
}

bool clock_time_parse(const char *text, time_t now, uint64_t *epoch_ns) {
    struct tm fields = {0};
    const char *after_date = take(text, "%Y-%m-%d", &fields);
    if (after_date && !is_real_date(fields))
        return false;
    const char *rest =
        after_date && !*after_date
            ? after_date
            : take_hour(after_date ? after_date + strspn(after_date, "Tt ") : text, &fields);
    if (!rest)
        return false;
    rest += strspn(rest, " ");
    struct tm zone = {0};
    const char *end = !*rest || strcasecmp(rest, "UTC") == 0 ? "" : take(rest, "%z", &zone);
    if (!end || *end)
        return false;
    const long *offset = *rest ? &zone.tm_gmtoff : NULL;

    if (!after_date) {
        struct tm today;
        time_t shifted = now + zone.tm_gmtoff;
        (offset ? gmtime_r : localtime_r)(&shifted, &today);
        fields.tm_year = today.tm_year;
        fields.tm_mon = today.tm_mon;
        fields.tm_mday = today.tm_mday;
        fields.tm_mday -= resolve(fields, offset) > now;
    }
    *epoch_ns = (uint64_t)resolve(fields, offset) * NS_PER_S;
    return true;
}
