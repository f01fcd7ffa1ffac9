-- Why the trace is empty or partial. A message that many processes gave stands once.
SELECT CASE WHEN count(DISTINCT pid) > 1 THEN count(DISTINCT pid) || ' processes'
        ELSE min(pid) END AS pid,
    message
FROM diagnostics WHERE severity != 'info'
GROUP BY message ORDER BY min(severity), min(time_ns) LIMIT 20
