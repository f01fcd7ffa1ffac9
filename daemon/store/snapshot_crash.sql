-- Why the processes in the list ?1 call for a snapshot, if they do. One that never launched anything
-- is a helper, such as a data loader's worker, and those are often ended by a signal.
SELECT printf('process %d %s', pid, CASE WHEN signal THEN 'was killed by signal ' || signal
    WHEN exit_code THEN 'exited with status ' || exit_code ELSE 'ended without calling exit' END)
FROM raw_process_ends JOIN raw_processes p ON p.id = process
WHERE instr(?1, ',' || process || ',') AND exit_code IS NOT 0
    AND (process IN (SELECT process FROM raw_lanes)
         OR EXISTS (SELECT 1 FROM raw_launches WHERE id > (process - 1) << 40 AND id < process << 40))
ORDER BY time LIMIT 1
