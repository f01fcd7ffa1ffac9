-- How much of each process's communication its own kernels do not hide.
SELECT rank, pid, device AS gpu, communication_ns, exposed_ns,
    round(100.0 * exposed_ns / communication_ns, 1) AS "exposed_%", compute_ns,
    round(100.0 * exposed_ns / (end_ns - start_ns), 1) AS "exposed_%_of_time"
FROM communication LEFT JOIN (SELECT process_id, rank FROM processes) USING (process_id)
ORDER BY rank, pid, device
