-- NCCL's calls with their kernels' time. Kernels are those of the call in which they were launched, or
-- if in none, of all their thread's calls since the last kernels: a group, which shares them by size.
WITH moments AS (
    SELECT process_id, tid, launch_ns AS time_ns, duration_ns FROM kernels
    WHERE short_name GLOB 'nccl*' AND graph_id IS NULL AND launch_ns IS NOT NULL
    UNION ALL SELECT process_id, tid, start_ns, NULL FROM collectives
    UNION ALL SELECT process_id, tid, end_ns + 1, NULL FROM collectives
), stretches AS (
    SELECT *, count(*) FILTER (WHERE duration_ns IS NULL)
        OVER (PARTITION BY process_id, tid ORDER BY time_ns) AS stretch
    FROM moments
), launches AS MATERIALIZED (
    SELECT process_id, tid, min(time_ns) AS launch_ns, sum(duration_ns) AS gpu_ns FROM stretches
    WHERE duration_ns IS NOT NULL GROUP BY process_id, tid, stretch
), events AS (
    SELECT process_id, tid, start_ns, end_ns, range_id, operation, bytes, communicator, pid, rank,
        NULL AS launch_ns
    FROM collectives
    UNION ALL
    SELECT process_id, tid, launch_ns, NULL, NULL, NULL, NULL, NULL, NULL, NULL, launch_ns FROM launches
), followed AS (
    SELECT *, min(launch_ns) OVER (PARTITION BY process_id, tid ORDER BY start_ns DESC) AS next_ns
    FROM events
), calls AS (
    SELECT *, next_ns <= coalesce(end_ns, next_ns) AS inside FROM followed WHERE range_id IS NOT NULL
), shares AS (
    SELECT *, iif(max(inside) OVER sharing, inside, (bytes + 1.0) / total(bytes + 1) OVER sharing) AS share
    FROM calls WINDOW sharing AS (PARTITION BY process_id, tid, next_ns)
)
SELECT s.operation, s.communicator, s.bytes, s.pid, s.process_id, s.rank, s.start_ns, s.range_id,
    CAST(round(l.gpu_ns * nullif(share, 0)) AS INTEGER)
FROM shares s
LEFT JOIN launches l ON l.process_id = s.process_id AND l.tid = s.tid AND l.launch_ns = s.next_ns
