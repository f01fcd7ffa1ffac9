-- Step times, with like steps together and warm-up left out. `gpu`, `idle` and `pieces` (of GPU
-- work) are means for a step.
SELECT kind, count, median_ns, p99_ns, min_ns, max_ns, outliers, gpu_ns / count AS gpu_ns,
    idle_ns / count AS idle_ns, pieces / count AS pieces
FROM step_kinds ORDER BY kind
