-- All idle time of each GPU by cause, with the host's range and call. Start-up and shutdown are one
-- row. The CPU times are given where most of the time was in sampled gaps of 250 us or more.
WITH causes AS (
    SELECT device, iif(steady, cause, 'start-up or end') AS cause,
        iif(steady, range_name, NULL) AS range, iif(steady, name, NULL) AS call,
        min(steady) AS steady, sum(total_ns) AS idle_ns, sum(count) AS gaps,
        2 * sum(sampled_ns) >= sum(total_ns) AS sampled, sum(cpu_ns) AS cpu_ns,
        sum(throttled_ns) AS throttled_ns
    FROM gpu_time WHERE idle GROUP BY 1, 2, 3, 4
)
SELECT device AS gpu, cause, idle_ns, gaps, idle_ns / gaps AS mean_ns,
    iif(sampled, cpu_ns, NULL) AS cpu_ns, iif(sampled, throttled_ns, NULL) AS throttled_ns, call, range
FROM causes ORDER BY steady DESC, idle_ns DESC
