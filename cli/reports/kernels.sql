-- Kernels by their time on the GPU.
SELECT total_ns, round(100.0 * total_ns / sum(total_ns) OVER (), 1) AS "%", count, median_ns, p99_ns,
    max_ns, name AS kernel
FROM kernel_stats ORDER BY total_ns DESC, name
