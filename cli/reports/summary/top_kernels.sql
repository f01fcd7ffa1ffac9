-- The ten kernels that took the most GPU time. A template's instances are counted together.
WITH totals AS (
    SELECT short_name, sum(count) AS count, sum(total_ns) AS total_ns FROM kernel_totals GROUP BY 1
)
SELECT total_ns, round(100.0 * total_ns / sum(total_ns) OVER (), 1) AS "%", count,
    total_ns / count AS mean_ns,
    CASE WHEN length(short_name) > 70 THEN substr(short_name, 1, 67) || '...' ELSE short_name END
        AS kernel
FROM totals ORDER BY total_ns DESC LIMIT 10
