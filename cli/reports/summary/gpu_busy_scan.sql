-- As gpu_busy.sql, for when ingest could not keep that total. Each piece of work adds only what
-- lies beyond the latest end before it.
WITH pieces AS (
    SELECT device, start_ns, end_ns,
        max(end_ns) OVER (PARTITION BY device ORDER BY start_ns
                          ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered_ns
    FROM gpu_work
), busy AS (
    SELECT device, sum(max(end_ns - max(start_ns, coalesce(covered_ns, start_ns)), 0)) AS busy_ns,
        max(end_ns) - min(start_ns) AS span_ns
    FROM pieces GROUP BY device
)
SELECT device AS gpu, (SELECT name FROM devices d WHERE d.device = busy.device) AS name, busy_ns,
    span_ns AS first_to_last_ns, round(100.0 * busy_ns / span_ns, 1) AS "busy_%"
FROM busy ORDER BY device
