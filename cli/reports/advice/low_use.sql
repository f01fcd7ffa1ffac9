-- Much idle time that no other rule accounts for.
SELECT 'low_use', 'Low GPU use', device, sum(idle_ns), active_ns, example_ns,
    printf('The GPU was idle for reasons that no other finding covers. The largest, with %s, is %s.',
        format_duration(max(idle_ns)),
        CASE cause WHEN 'queued' THEN 'work that was launched and did not start'
            WHEN 'unknown' THEN 'work whose launch was not recorded' ELSE '''' || cause || '''' END),
    'See gpuctl report idle. Launched work waits for events, for other GPUs, and for other '
        || 'processes on this GPU, which gpuctl ps lists.'
FROM causes
WHERE cause NOT IN ('turnaround', 'graph_launch') AND gaps >= 5 AND idle_ns - longest_ns >= idle_ns / 2
    AND (NOT recurs OR cause IN ('queued', 'unknown'))
GROUP BY device HAVING sum(idle_ns) >= max(0.3 * active_ns, 1e6)
