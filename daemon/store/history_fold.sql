-- Adds the summary of the window `w`.
-- Not IMMEDIATE, which would also need the window to have no reader.
BEGIN;

-- When each process's launches were all being recorded. Processes without CUDA do not count.
--
-- A window has the work that was launched in it, which may run well after it. Then all of that counts,
-- and the span is at least as long as it took. The span leaves out the time for which the first kernel
-- was queued behind earlier work. `reach` is where work stops counting: at a gap, or at the end of a
-- window that was cut from a recorder, which also has the work of earlier launches.
CREATE TEMP TABLE spans AS
WITH gaps AS (
    SELECT process, coalesce(start, 0) AS start, stop FROM w.raw_losses
    WHERE count IS NULL AND kind IN ('any', 'device_record', 'kernel')
), bounds AS (
    SELECT process, start, coalesce(stop, start) AS stop,
        min(iif(start = 0, stop, 1 << 62),
            coalesce((SELECT min(g.start) FROM gaps g WHERE coalesce(g.process = t.process, 1)
                      AND coalesce(g.stop > t.start, 1)), 1 << 62)) AS reach
    FROM w.raw_traced t
    WHERE process IN (SELECT process FROM w.raw_devices UNION SELECT process FROM gaps)
), work AS (
    SELECT process, min(start) AS first, max(start + duration) AS last
    FROM w.raw_kernels CROSS JOIN w.raw_lanes ON id = lane WHERE duration < 1 << 42 GROUP BY 1
), queues AS (
    SELECT process, max(first - l.start - l.duration, 0) AS queued
    FROM (SELECT process, min(start) AS first, correlation
          FROM w.raw_kernels CROSS JOIN w.raw_lanes ON id = lane GROUP BY 1)
    JOIN w.raw_launches l ON l.id = ((process - 1) << 40) + correlation
)
SELECT process, start, reach,
    max(0, min(stop, reach) - start - iif(start, coalesce(queued, 0), 0),
        coalesce(min(last, reach) - max(first, start), 0)) AS length
FROM bounds LEFT JOIN work USING (process) LEFT JOIN queues USING (process);

CREATE TEMP TABLE bins (function INT, bin INT, count INT, total INT, least INT, most INT, inside INT,
    PRIMARY KEY (function, bin)) WITHOUT ROWID;
INSERT INTO bins
SELECT coalesce(function, 0), CAST(4 * log2(max(duration, 1)) AS INTEGER), 1, duration, duration, duration,
    min(k.start + duration, reach) - max(k.start, spans.start)
FROM w.raw_kernels k CROSS JOIN w.raw_lanes l ON l.id = lane CROSS JOIN spans USING (process)
JOIN w.raw_shapes s ON s.id = shape
WHERE length > 0 AND k.start + duration >= spans.start AND k.start < reach AND duration < 1 << 42
ON CONFLICT DO UPDATE SET count = count + 1, total = total + excluded.total,
    least = min(least, excluded.least), most = max(most, excluded.most), inside = inside + excluded.inside;

CREATE TEMP TABLE named AS
WITH ranked AS (
    SELECT function, row_number() OVER (ORDER BY sum(total) DESC) <= :most_names AS own FROM bins GROUP BY 1
)
SELECT function, iif(own, coalesce(name.text, '(unnamed)'), '(other kernels)') AS name,
    iif(own, coalesce(short.text, '(unnamed)'), '(other kernels)') AS short_name
FROM ranked LEFT JOIN w.raw_functions f ON f.id = function
LEFT JOIN w.raw_strings name ON name.id = f.name LEFT JOIN w.raw_strings short ON short.id = f.short_name;
INSERT OR IGNORE INTO raw_names SELECT NULL, :uid, hash(name), name, short_name FROM named;

INSERT INTO raw_summaries
SELECT NULL, :uid, :job, :command, :rule, :start, :stop, 1, count(*), max(count(*), 1) * (:stop - :start),
    coalesce(sum(length), 0),
    (SELECT coalesce(sum(count), 0) FROM w.raw_losses WHERE kind IN ('any', 'device_record', 'kernel')),
    :session, :stop - :start, iif(sum(length), count(*) * (:stop - :start), 0)
FROM spans;
INSERT INTO raw_bins
SELECT s.id, n.id, bin, sum(count), sum(total), min(least), max(most),
    CAST(round(1.0 * sum(inside) * watched / traced) AS INTEGER)
FROM (SELECT * FROM raw_summaries ORDER BY id DESC LIMIT 1) s, bins JOIN named USING (function)
JOIN raw_names n ON n.uid = :uid AND n.hash = hash(named.name) GROUP BY n.id, bin;
INSERT INTO raw_folded VALUES (:session);

DROP TABLE spans;
DROP TABLE bins;
DROP TABLE named;
COMMIT;
