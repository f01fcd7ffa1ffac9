-- Which kinds of step to compare: those that launch the same work, and the main kinds if they do
-- not. With no steps on either side, the whole traces, which are kind 0.
WITH a AS (SELECT kind, signature, steps FROM costs_before WHERE subject = 'step'),
b AS (SELECT kind, signature, steps FROM step_costs WHERE subject = 'step'),
pairs(before, after, alike, steps_before, steps_after) AS (
    SELECT a.kind, b.kind, 1, a.steps, b.steps FROM a JOIN b USING (signature)
    UNION ALL
    SELECT a.kind, b.kind, 0, a.steps, b.steps
    FROM (SELECT * FROM a WHERE signature NOT IN (SELECT signature FROM b) ORDER BY kind LIMIT 1) a,
        (SELECT * FROM b WHERE signature NOT IN (SELECT signature FROM a) ORDER BY kind LIMIT 1) b
    WHERE a.kind = (SELECT min(kind) FROM costs_before WHERE kind)
        OR b.kind = (SELECT min(kind) FROM step_costs WHERE kind)
)
SELECT * FROM pairs
UNION ALL
SELECT 0, 0, 0, NULL, NULL WHERE NOT EXISTS (SELECT 1 FROM pairs)
