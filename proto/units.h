/* Sizes, durations and counts as people type and read them, the same in the daemon's configuration
 * and on gpuctl's command line. Parsers return 0, -EINVAL or -ERANGE. */
#pragma once

#include <stdint.h>

#define UNITS_TEXT_BYTES 32
#define SIZE_EXAMPLES "a size with a unit, such as 500M or 2.5G"
#define DURATION_EXAMPLES "a duration with a unit, above zero, such as 500ms, 10s, 5m, 12h or 14d"

/* K, M, G and T are powers of 1024, with or without a following B or iB. A unit is required. */
int units_parse_size(const char *text, uint64_t *bytes);
int units_parse_duration(const char *text, uint64_t *duration_ms);
/* A duration from 0 up, or nanoseconds since the Unix epoch as a bare number. */
int units_parse_time(const char *text, uint64_t *time_ns);
/* A whole number from 1 to `max`. */
int units_parse_count(const char *text, uint64_t max, uint64_t *count);

/* A number with its sign, such as 0.4%. */
int units_parse_percent(const char *text, double *percent);

/* Both return `text`. */
const char *units_format_size(uint64_t bytes, char text[UNITS_TEXT_BYTES]);
const char *units_format_duration(int64_t duration_ns, char text[UNITS_TEXT_BYTES]);
