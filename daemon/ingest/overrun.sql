-- When a range that matches :name last came to have lasted for over :limit. With :only_open, one
-- that has not ended.
SELECT max(start) + :limit FROM raw_ranges r
WHERE coalesce(duration, :now - start) > :limit
    AND iif(duration IS NOT NULL, NOT :only_open,
            (id >> 40) + 1 NOT IN (SELECT process FROM raw_traced WHERE stop IS NOT NULL))
    AND (SELECT text = :name OR text GLOB :name FROM raw_strings WHERE id = r.name)
