-- Kernels by the innermost range that launched them.
SELECT total_ns, round(100.0 * total_ns / sum(total_ns) OVER (PARTITION BY range_name), 1) AS "%_of_range",
    count, range_name AS range, name AS kernel
FROM range_kernels ORDER BY total_ns DESC, range_name, name
