-- The fifteen range names with the most GPU time, and then host time. `gpu` takes in the ranges
-- inside; `gpu_own` does not.
WITH parts AS (
    SELECT gpu_ns, gpu_own_ns, host_ns, count, name FROM range_totals
    UNION ALL
    SELECT gpu, gpu_own, NULL, NULL,
        CASE name WHEN -1 THEN '(outside all ranges)' ELSE '(unknown range)' END
    FROM raw_range_totals WHERE name < 0 AND gpu > 0 AND EXISTS (SELECT 1 FROM raw_ranges)
)
SELECT nullif(gpu_ns, 0) AS gpu_ns, nullif(gpu_own_ns, 0) AS gpu_own_ns,
    host_ns, count,
    CASE WHEN length(name) > 70 THEN substr(name, 1, 67) || '...' ELSE name END AS range
FROM parts ORDER BY 1 DESC, 3 DESC LIMIT 15
