-- Merges each job's summaries that end in the same hour or day, which :span is, before :before. They
-- are :uid's, or for -1 everyone's. Gives how many are gone.
BEGIN IMMEDIATE;
CREATE TEMP TABLE merging AS
SELECT * FROM (SELECT *, min(id) OVER piece AS target, count(*) OVER piece AS pieces FROM raw_summaries
               WHERE :uid IN (-1, uid) AND stop < :before / :span * :span
               WINDOW piece AS (PARTITION BY uid, job, rule, stop / :span))
WHERE pieces > 1;

INSERT INTO raw_bins
SELECT target, name, bin, count, total, least, most, estimate
FROM merging CROSS JOIN raw_bins ON summary = id WHERE id != target
ON CONFLICT DO UPDATE SET count = count + excluded.count, total = total + excluded.total,
    least = min(least, excluded.least), most = max(most, excluded.most),
    estimate = estimate + excluded.estimate;
DELETE FROM raw_bins WHERE summary IN (SELECT id FROM merging WHERE id != target);

DELETE FROM raw_summaries WHERE id IN (SELECT id FROM merging);
INSERT INTO raw_summaries
SELECT target, uid, job, min(command), rule, min(start), max(stop), sum(windows), max(processes),
    sum(watched), sum(traced), sum(lost), NULL, sum(covered), sum(represented)
FROM merging GROUP BY target;

UPDATE raw_generation SET number = number + 1 WHERE EXISTS (SELECT 1 FROM merging);
SELECT count(*) - count(DISTINCT target) FROM merging;
DROP TABLE merging;
COMMIT;
