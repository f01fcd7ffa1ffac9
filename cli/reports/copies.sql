-- Copies by direction and by the host's kind of memory, and memsets. A GB is 10^9 bytes.
SELECT replace(name, 'memcpy ', '') AS kind,
    CASE pinned WHEN 1 THEN 'pinned' WHEN 0 THEN 'pageable' END AS host_memory, count,
    bytes AS moved_bytes, median_bytes AS median_size_bytes, total_ns, median_ns, p99_ns,
    round(1.0 * bytes / total_ns, 2) AS gb_per_s
FROM copy_stats ORDER BY total_ns DESC, name
