-- NCCL's calls by operation and communicator. A GB is 10^9 bytes, as the calls count them.
SELECT operation, communicator, count(DISTINCT process_id) AS ranks, count(*) AS calls,
    sum(bytes) AS total_bytes, CAST(median(bytes) AS INTEGER) AS median_size_bytes,
    sum(gpu_ns) AS gpu_ns, CAST(median(gpu_ns) AS INTEGER) AS median_ns,
    round(total(bytes * (gpu_ns IS NOT NULL)) / sum(gpu_ns), 2) AS gb_per_s
FROM collective_times GROUP BY 1, 2 ORDER BY gpu_ns DESC, total_bytes DESC
