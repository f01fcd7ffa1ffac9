#include "percentile.h"

#include "base.h"

/* Hoare's selection. The pivots follow no pattern that a trace could. */
double percentile_at_rank(double *values, size_t count, size_t rank) {
    int64_t low = 0;
    int64_t high = (int64_t)count - 1;
    for (uint64_t round = 1; low < high; round++) {
        double pivot =
            values[low + (int64_t)((round * HASH_FACTOR >> 16) % (uint64_t)(high - low))];
        int64_t left = low;
        int64_t right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left > right)
                break;
            double swapped = values[left];
            values[left++] = values[right];
            values[right--] = swapped;
        }
        if (right < (int64_t)rank)
            low = left;
        if ((int64_t)rank < left)
            high = right;
    }
    return values[rank];
}

double percentile_of(double *values, size_t count, double share) {
    double place = share * (double)(count - 1);
    size_t rank = (size_t)place;
    double below = percentile_at_rank(values, count, rank);
    if (place == (double)rank)
        return below;
    /* Selection has left all larger values after it. */
    double above = values[rank + 1];
    for (size_t i = rank + 2; i < count; i++)
        above = MIN(above, values[i]);
    return below == above ? below : below + (above - below) * (place - (double)rank);
}
