-- Ranges by name. `gpu` is the work launched in them and in the ranges inside, and `gpu_own` that
-- without the ranges inside. `host` is how long they were open.
SELECT gpu_ns, gpu_own_ns, host_ns, count, median_ns AS host_median_ns, p99_ns AS host_p99_ns,
    name AS range
FROM range_stats ORDER BY gpu_ns DESC, host_ns DESC, name
