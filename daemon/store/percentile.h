/* Exact percentiles, in linear time on average. Between two values they interpolate, as NumPy and
 * SQL's percentile_cont do. */
#pragma once

#include <stddef.h>

/* Both reorder the values, of which there must be some, and no NaN. */
double percentile_at_rank(double *values, size_t count, size_t rank);
/* `share` is from 0 to 1. */
double percentile_of(double *values, size_t count, double share);
