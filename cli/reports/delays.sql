-- From the start of a launch call to the start of its work. Of a graph, the first node counts.
SELECT count, min_ns, median_ns, p99_ns, max_ns, name AS kernel
FROM delay_stats ORDER BY count DESC, name
