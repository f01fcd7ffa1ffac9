SELECT job, uid, min(start_ns) AS start_ns, sum(duration_ns) AS watched_ns, max(processes) AS processes,
    sum(windows) AS windows, round(100.0 * sum(traced_ns) / sum(watched_ns), 3) AS "traced_%",
    round(100 * total(kernel_ns) / nullif(sum(represented_ns), 0), 1) AS "kernels_%",
    min(command) AS command
FROM summaries
LEFT JOIN (SELECT summary_id AS id, sum(estimated_ns) AS kernel_ns FROM kernel_summaries GROUP BY 1) USING (id)
GROUP BY uid, job ORDER BY max(end_ns) DESC
