-- The ranges that --range names, and all inside them.
WITH RECURSIVE children AS MATERIALIZED (
    SELECT (id >> 40 << 40) + parent AS parent, id, name FROM raw_ranges
    WHERE (SELECT range FROM scope) IS NOT NULL
), inside(id) AS (
    SELECT id FROM children
    WHERE name IN (SELECT id FROM raw_strings WHERE name_matches((SELECT range FROM scope), text))
    UNION
    SELECT children.id FROM inside JOIN children ON children.parent = inside.id
)
SELECT id FROM inside
