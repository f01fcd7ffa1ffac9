-- What the windows of watch become: the tables of history.db, and of the pages read from it. Times
-- are from the Unix epoch. The views are documented in docs/watch.md.

-- `covered` is how long the job was watched, which a merged summary's ends may exceed. `watched`, `traced`
-- and `represented` are summed over its processes. `session` is the window's, until summaries are merged.
CREATE TABLE raw_summaries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, uid INT, job TEXT, command TEXT, rule TEXT, start INT,
    stop INT, windows INT, processes INT, watched INT, traced INT, lost INT, session INT, covered INT,
    represented INT
);
CREATE TABLE raw_names (id INTEGER PRIMARY KEY, uid INT, hash INT, name TEXT, short_name TEXT, UNIQUE (uid, hash));
-- A histogram of durations, in which bin = floor(4 * log2(ns)). Two merge by adding up.
CREATE TABLE raw_bins (
    summary INT, name INT, bin INT, count INT, total INT, least INT, most INT, estimate INT,
    PRIMARY KEY (summary, name, bin)
) WITHOUT ROWID;
-- The windows that are in a summary, and have not been deleted yet.
CREATE TABLE raw_folded (session INTEGER PRIMARY KEY);
-- It grows whenever summaries are merged or deleted.
CREATE TABLE raw_generation AS SELECT 0 AS number;

CREATE VIEW summaries AS
SELECT id, uid, job, command, rule, start AS start_ns, stop AS end_ns, covered AS duration_ns,
    windows, processes, watched AS watched_ns, traced AS traced_ns, 1.0 * traced / watched AS coverage,
    lost, session AS session_id, represented AS represented_ns
FROM raw_summaries;

CREATE VIEW kernel_histograms AS
SELECT summary AS summary_id, s.uid, job, start AS start_ns, stop AS end_ns, n.name, short_name, bin,
    count, total AS total_ns, least AS min_ns, most AS max_ns
FROM raw_bins b JOIN raw_summaries s ON s.id = summary JOIN raw_names n ON n.id = b.name;

CREATE VIEW kernel_summaries AS
SELECT summary AS summary_id, s.uid, job, start AS start_ns, stop AS end_ns, covered AS duration_ns,
    1.0 * traced / watched AS coverage, n.name, short_name, count, total_ns, min_ns, max_ns, estimated_ns
FROM (SELECT summary, name, sum(count) AS count, sum(total) AS total_ns, min(least) AS min_ns,
          max(most) AS max_ns, sum(estimate) AS estimated_ns FROM raw_bins GROUP BY 1, 2) b
JOIN raw_summaries s ON s.id = summary JOIN raw_names n ON n.id = b.name;

-- A percentile is the mean of the bin that holds it.
CREATE VIEW kernel_totals AS
WITH bins AS (
    SELECT uid, job, name, sum(count) AS count, sum(total) AS total, min(least) AS least,
        max(most) AS most, sum(estimate) AS estimate,
        1.0 * sum(sum(count)) OVER (PARTITION BY uid, job, name ORDER BY bin)
            / sum(sum(count)) OVER (PARTITION BY uid, job, name) AS reached
    FROM raw_bins JOIN raw_summaries s ON s.id = summary GROUP BY uid, job, name, bin
)
SELECT b.uid, job, n.name, short_name, sum(count) AS count, sum(total) AS total_ns,
    min(least) AS min_ns, min(iif(reached >= 0.5, total / count, NULL)) AS median_ns,
    min(iif(reached >= 0.99, total / count, NULL)) AS p99_ns, max(most) AS max_ns,
    sum(estimate) AS estimated_ns,
    1.0 * sum(estimate) / sum(sum(estimate)) OVER (PARTITION BY b.uid, job) AS share
FROM bins b JOIN raw_names n ON n.id = b.name GROUP BY b.uid, job, b.name;
