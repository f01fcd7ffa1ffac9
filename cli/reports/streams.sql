-- How long each stream ran anything, and what share that is of its GPU's first to last work.
SELECT s.device AS gpu, pid, stream, s.count, s.busy_ns,
    round(100.0 * s.busy_ns / (g.end_ns - g.start_ns), 1) AS "busy_%",
    s.kernel_busy_ns AS kernels_ns, s.copy_busy_ns AS copies_ns, names.name
FROM stream_use s JOIN gpu_use g ON g.device IS s.device
LEFT JOIN (SELECT process_id, stream, max(name) AS name FROM streams GROUP BY 1, 2) names
    USING (process_id, stream)
ORDER BY s.device, s.busy_ns DESC
