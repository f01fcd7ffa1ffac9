-- Adds a few more of the summaries in `whole` that a request asks for. Gives the last one's id, or 0
-- if there were no more.
INSERT INTO raw_summaries
SELECT id, uid, job, command, rule, start, stop, windows, processes, watched, traced, lost,
    (SELECT session FROM whole.raw_folded WHERE session = s.session), covered, represented
FROM whole.raw_summaries s
WHERE id > :after AND :uid IN (-1, uid) AND stop > :since AND start < :until
    AND (:job IN ('', job) OR job GLOB :job)
ORDER BY id LIMIT 16;
INSERT INTO raw_bins SELECT * FROM whole.raw_bins
WHERE summary IN (SELECT id FROM main.raw_summaries WHERE id > :after);
INSERT OR IGNORE INTO raw_names SELECT * FROM whole.raw_names
WHERE id IN (SELECT name FROM main.raw_bins WHERE summary > :after);
SELECT coalesce(max(id), 0) FROM main.raw_summaries WHERE id > :after;
