-- The host's waits for the GPU, by line. Sampled ones stand for all of their process's in the same call.
WITH waits AS MATERIALIZED (
    SELECT c.process, stack, c.name, count(*) AS count, sum(duration) AS total
    FROM (SELECT 1 FROM raw_stacking LIMIT 1) CROSS JOIN scoped_calls c
    LEFT JOIN raw_site_stacks USING (site)
    WHERE role BETWEEN 2 AND 4 OR role = 1 AND c.name IN (
        SELECT name FROM raw_sites JOIN raw_strings s ON s.id = name
        WHERE text GLOB 'cuMemcpy*' AND NOT (text GLOB '*Async*' OR text GLOB '*DtoD*' OR text GLOB '*Peer*'))
    GROUP BY 1, 2, 3
), scales AS MATERIALIZED (
    SELECT process, name, total(count) / total(iif(stack, count, 0)) AS of_count,
        coalesce(total(total) / total(iif(stack, total, 0)), 1) AS of_total
    FROM waits JOIN raw_stacking USING (process) WHERE one_in > 1 GROUP BY 1, 2 HAVING count(stack)
)
SELECT coalesce(l.place, '(no stack)'), l.file, l.line, l.function, name.text,
    CAST(round(sum(count * coalesce(of_count, 1))) AS INT),
    CAST(round(sum(total * coalesce(of_total, 1))) AS INT), sum(iif(of_count, count, NULL))
FROM waits w LEFT JOIN scales USING (process, name)
LEFT JOIN stack_lines l ON l.stack_id = w.stack
LEFT JOIN raw_strings name ON name.id = w.name
WHERE stack IS NOT NULL OR of_count IS NULL GROUP BY 1, 4, 5
