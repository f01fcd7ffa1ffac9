SELECT job, uid, start_ns, duration_ns, windows, processes, round(100 * coverage, 3) AS "traced_%",
    round(100.0 * kernel_ns / represented_ns, 1) AS "kernels_%", session_id AS session, name AS kernel
FROM summaries
LEFT JOIN (SELECT summary_id AS id, sum(estimated_ns) AS kernel_ns, max(estimated_ns), name
           FROM kernel_summaries GROUP BY 1) USING (id)
ORDER BY end_ns DESC
