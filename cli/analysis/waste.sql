-- Each GPU's time by cause, once the job has warmed up. `active_ns` is all of that time but waits
-- for requests and stretches that were not recorded.
WITH steady AS (SELECT * FROM gpu_time WHERE steady AND cause NOT IN ('waiting', 'unrecorded')),
causes AS (
    SELECT device, cause, sum(total_ns) AS total_ns,
        sum(sum(total_ns)) OVER (PARTITION BY device) AS active_ns,
        sum(total_ns * idle) AS idle_ns, sum(count * idle) AS gaps, sum(count * NOT idle) AS pieces,
        sum(bytes) AS bytes, max(longest_ns) AS longest_ns, sum(sampled_ns) AS sampled_ns,
        sum(cpu_ns) AS cpu_ns, sum(runnable_ns) AS runnable_ns, sum(throttled_ns) AS throttled_ns
    FROM steady GROUP BY 1, 2
), ranges AS (
    SELECT device, cause, range_name, longest_start_ns, max(total_ns)
    FROM (SELECT device, cause, range_name, sum(total_ns) AS total_ns, longest_start_ns,
              max(longest_ns) FROM steady GROUP BY 1, 2, 3)
    GROUP BY 1, 2
), names AS (
    SELECT device, cause, idle, name, max(total_ns)
    FROM (SELECT device, cause, idle, name, sum(total_ns) AS total_ns FROM steady
          GROUP BY 1, 2, 3, 4)
    GROUP BY 1, 2, 3
)
SELECT c.*, r.range_name,
    (SELECT name FROM names n WHERE n.device IS c.device AND n.cause = c.cause AND n.idle),
    (SELECT name FROM names n WHERE n.device IS c.device AND n.cause = c.cause AND NOT n.idle),
    r.longest_start_ns
FROM causes c JOIN ranges r ON r.device IS c.device AND r.cause = c.cause
