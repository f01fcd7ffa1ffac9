-- Which kinds of step to compare: the eight largest that launch the same work, and the two main kinds
-- if neither has a like. Then all steps, which are kind 0; or with no steps on either side, the whole
-- traces, which are kind -1.
WITH a AS MATERIALIZED (SELECT * FROM costs_before WHERE subject = 'step'),
b AS MATERIALIZED (SELECT * FROM step_costs WHERE subject = 'step'),
pairs(before, after, alike) AS (
    SELECT * FROM (SELECT a.kind, b.kind, 1 FROM a JOIN b USING (signature) WHERE a.kind AND b.kind
                   ORDER BY min(a.kind, b.kind) LIMIT 8)
    UNION ALL
    SELECT first.kind, second.kind, 0
    FROM (SELECT * FROM a WHERE kind ORDER BY kind LIMIT 1) first,
        (SELECT * FROM b WHERE kind ORDER BY kind LIMIT 1) second
    WHERE first.signature NOT IN (SELECT signature FROM b)
        AND second.signature NOT IN (SELECT signature FROM a)
    UNION ALL
    SELECT 0, 0, 0
)
SELECT pairs.*, a.steps, b.steps, a.pieces, b.pieces
FROM pairs JOIN a ON a.kind = before JOIN b ON b.kind = after
UNION ALL
SELECT -1, -1, 0, NULL, NULL, NULL, NULL
WHERE NOT (EXISTS (SELECT 1 FROM a WHERE kind = 0) AND EXISTS (SELECT 1 FROM b WHERE kind = 0))
