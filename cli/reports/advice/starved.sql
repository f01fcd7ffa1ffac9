-- The host does something else, and the GPU has nothing to do meanwhile.
SELECT 'starved', 'The host starves the GPU', device, total_ns, active_ns, example_ns,
    printf('The GPU waited %,d times, for %s each on average, while the host launched nothing%s.%s%s',
        gaps, format_duration(total_ns / gaps), place, coalesce(' It was in ' || call || '.', ''),
        CASE WHEN coalesce(sampled_ns, 0) < total_ns / 2 THEN ''
            WHEN runnable_ns > sampled_ns / 4 THEN ' Its thread was waiting for a free CPU.'
            WHEN cpu_ns > sampled_ns / 2 THEN ' Its thread was computing.'
            ELSE ' Its thread was mostly asleep, as when it waits for input.' END),
    iif(runnable_ns > sampled_ns / 4, 'Give the job more CPUs, or run fewer threads on those it has.',
        'Make that host code faster, or have it run while the GPU works: prefetch the next batch, add '
        || 'loader workers, or use another thread. If these are waits for requests, put them in a '
        || 'range named "wait".')
FROM causes WHERE cause = 'host' AND recurs
