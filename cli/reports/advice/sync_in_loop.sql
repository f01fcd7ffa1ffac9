-- Each wait for the GPU empties its queue.
SELECT 'sync_in_loop', 'Synchronisation in a loop', device, total_ns, active_ns, example_ns,
    printf('The GPU ran out of work %,d times after the host had waited for it in %s%s.%s',
        gaps, coalesce(call, 'a call'), place,
        (SELECT ' It waited most often at ' || short_path(w.place) || coalesce(', in ' || function, '') || '.'
         FROM line_waits w WHERE line AND name = call ORDER BY count DESC LIMIT 1)),
    'Wait less often: keep values on the GPU (no .item(), .cpu(), print or test of a tensor in '
        || 'the loop), read results once a step, and order streams with events.'
FROM causes WHERE cause = 'sync' AND recurs
