SELECT estimated_ns, round(100 * share, 1) AS "share_%", count AS seen, total_ns / count AS mean_ns,
    median_ns, p99_ns, max_ns, job, uid, name AS kernel
FROM kernel_totals ORDER BY estimated_ns DESC
