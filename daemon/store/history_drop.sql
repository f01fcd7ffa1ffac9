-- Deletes the summaries that end before :before: :uid's, or for -1 everyone's. Gives how many.
BEGIN IMMEDIATE;
CREATE TEMP TABLE dropping AS SELECT id FROM raw_summaries WHERE :uid IN (-1, uid) AND stop < :before;
DELETE FROM raw_bins WHERE summary IN dropping;
DELETE FROM raw_summaries WHERE id IN dropping;
DELETE FROM raw_names WHERE id IN (
    SELECT id FROM raw_names, (SELECT 1 FROM dropping LIMIT 1) EXCEPT
    SELECT name FROM (SELECT 1 FROM dropping LIMIT 1) CROSS JOIN raw_bins);
UPDATE raw_generation SET number = number + 1 WHERE EXISTS (SELECT 1 FROM dropping);
SELECT count(*) FROM dropping;
DROP TABLE dropping;
COMMIT;
