-- GPU time by the path of ranges, and the call stack, that launched it. The depth is bounded, since a
-- client can send a cycle of parents.
WITH RECURSIVE leaves AS MATERIALIZED (
    SELECT * FROM stacked_work
), upward(leaf, above, depth, path) AS (
    SELECT DISTINCT range, range, 0, '' FROM leaves WHERE range IS NOT NULL
    UNION ALL
    SELECT leaf, (r.id >> 40 << 40) + r.parent, upward.depth + 1,
        coalesce(length(CAST(name.text AS BLOB)) || ' ' || name.text, '9 (unnamed)') || path
    FROM upward JOIN raw_ranges r ON r.id = above LEFT JOIN raw_strings name ON name.id = r.name
    WHERE upward.depth < 1024
), paths AS MATERIALIZED (
    SELECT leaf, path FROM upward
    WHERE depth = 1024 OR NOT EXISTS (SELECT 1 FROM raw_ranges WHERE id = above)
), sums AS (
    SELECT function, kind, direction, stack, CAST(round(sum(count)) AS INT) AS count,
        CAST(round(sum(total)) AS INT) AS total, path
    FROM leaves LEFT JOIN paths ON leaf = range GROUP BY path, 1, 2, 3, 4
)
SELECT name.text, kind, direction, count, total, path, stack
FROM sums LEFT JOIN raw_functions f ON f.id = function LEFT JOIN raw_strings name ON name.id = f.name
ORDER BY total DESC
