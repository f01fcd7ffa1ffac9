-- The fifteen range names with the most GPU time, and then host time. `gpu` takes in the ranges
-- inside; `gpu_own` does not. Work under nested ranges of one name counts once for that name.
WITH RECURSIVE own AS (
    SELECT range_id AS id, attribution IS 'none' AS outside, sum(duration_ns) AS ns
    FROM gpu_work GROUP BY 1, 2
), above(leaf, ns, name, parent_id) AS (
    SELECT own.id, own.ns, r.name, r.parent_id FROM own JOIN ranges r ON r.id = own.id
    UNION
    SELECT leaf, ns, r.name, r.parent_id FROM above JOIN ranges r ON r.id = above.parent_id
), parts AS (
    SELECT name, ns AS gpu_ns, NULL AS gpu_own_ns, NULL AS host_ns, NULL AS count
    FROM (SELECT DISTINCT leaf, ns, name FROM above)
    UNION ALL
    SELECT r.name, NULL, own.ns, NULL, NULL FROM own JOIN ranges r ON r.id = own.id
    UNION ALL
    SELECT name, NULL, NULL, sum(duration_ns), count(*) FROM ranges GROUP BY name
    UNION ALL
    SELECT CASE WHEN outside THEN '(outside all ranges)' ELSE '(unknown range)' END, ns, ns, NULL, NULL
    FROM own LEFT JOIN ranges r ON r.id = own.id
    WHERE r.id IS NULL AND EXISTS (SELECT 1 FROM ranges)
)
SELECT sum(gpu_ns) AS gpu_ns, sum(gpu_own_ns) AS gpu_own_ns, sum(host_ns) AS host_ns,
    sum(count) AS count,
    CASE WHEN length(name) > 70 THEN substr(name, 1, 67) || '...' ELSE name END AS range
FROM parts GROUP BY name ORDER BY 1 DESC, 3 DESC LIMIT 15
