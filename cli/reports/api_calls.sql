-- CUDA calls by their time on the host. Without --all-api-calls, only the driver's launches, copies,
-- allocations and synchronisations are recorded.
SELECT total_ns, round(100.0 * total_ns / sum(total_ns) OVER (), 1) AS "%", count, median_ns, p99_ns,
    max_ns, name AS call
FROM call_stats ORDER BY total_ns DESC, name
