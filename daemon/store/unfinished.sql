-- Launches that were not seen to finish. A store may lack all of this, as it may samples.sql.

-- The kernel and stream of a launch, by its id. Only the flight recorder notes them.
CREATE TABLE raw_targets (id INTEGER PRIMARY KEY, function INT, stream INT);
-- Work that CUPTI handed over before it had ended. `type` is that of the record it would have had.
CREATE TABLE raw_unfinished (launch INT, lane INT, type INT, function INT);

-- A stream runs its work in order, so all that it had before its `frontier` has ended: that is its
-- latest work with a record, or the latest wait for it. The stream -1 stands for all of them.
CREATE VIEW unfinished AS
WITH frontiers AS (
    SELECT process, stream, max(correlation) AS frontier FROM (
        SELECT process, stream, correlation
        FROM (SELECT lane, max(correlation) AS correlation FROM raw_kernels GROUP BY 1
              UNION ALL SELECT lane, max(correlation) FROM raw_memcpys GROUP BY 1
              UNION ALL SELECT lane, max(correlation) FROM raw_memsets GROUP BY 1) w
        JOIN raw_lanes lane ON lane.id = w.lane
        UNION ALL
        SELECT process, CASE role WHEN 2 THEN -1 ELSE stream END, correlation
        FROM raw_calls c JOIN raw_sites site ON site.id = c.site
        WHERE result = 0 AND (role = 3 OR role = 2 AND process NOT IN
            (SELECT process FROM raw_lanes GROUP BY 1 HAVING count(DISTINCT context) > 1)))
    GROUP BY 1, 2
), suspects(launch, stream, type, function, confirmed) AS (
    SELECT launch, stream, type, function, 1 FROM raw_unfinished u
    LEFT JOIN raw_lanes lane ON lane.id = u.lane
    UNION ALL
    SELECT id, stream, NULL, function, 0 FROM raw_targets
    UNION ALL
    SELECT l.id, NULL, NULL, NULL, 0
    FROM (SELECT process, min(start) AS start FROM raw_losses
          WHERE kind = 'device_record' AND reason IN ('process_ended', 'unresponsive') GROUP BY 1) loss
    JOIN raw_launches l ON l.id > (process - 1) << 40 AND l.id < process << 40
        AND l.start + l.duration >= loss.start
    JOIN raw_sites site ON site.id = l.site JOIN raw_strings name ON name.id = site.name
    WHERE result = 0 AND name.text GLOB '*Launch*' AND NOT EXISTS (SELECT 1 FROM raw_targets)
), pending AS (
    SELECT s.*, (launch >> 40) + 1 AS process FROM suspects s
    LEFT JOIN frontiers own ON own.process = (launch >> 40) + 1 AND own.stream = s.stream
    LEFT JOIN frontiers whole ON whole.process = (launch >> 40) + 1 AND whole.stream = -1
    WHERE (launch & 0xffffffffff) + confirmed > max(coalesce(own.frontier, 0), coalesce(whole.frontier, 0))
)
SELECT CASE WHEN confirmed THEN 'unfinished' ELSE 'unconfirmed' END AS state,
    CASE type WHEN 8 THEN 'memcpy' WHEN 9 THEN 'memset' WHEN 16 THEN 'graph' ELSE name.text END AS name,
    CASE type WHEN 8 THEN 'memcpy' WHEN 9 THEN 'memset' WHEN 16 THEN 'graph' ELSE short_name.text END AS short_name,
    called.text AS call, p.pid, u.process AS process_id, p.rank,
    (SELECT CASE count(DISTINCT device) WHEN 1 THEN min(device) END
     FROM raw_lanes lane JOIN raw_devices USING (process, ordinal)
     WHERE lane.process = u.process AND lane.stream = u.stream) AS device,
    u.stream, u.launch & 0xffffffffff AS correlation_id,
    (SELECT epoch_ns FROM raw_session) + l.start AS launch_ns, site.tid,
    (u.launch >> 40 << 40) + l.range AS range_id, range_name.text AS range_name
FROM pending u
LEFT JOIN raw_processes p ON p.id = u.process
LEFT JOIN raw_launches l ON l.id = u.launch
LEFT JOIN raw_sites site ON site.id = l.site
LEFT JOIN raw_strings called ON called.id = site.name
LEFT JOIN raw_functions f ON f.id = u.function
LEFT JOIN raw_strings name ON name.id = f.name
LEFT JOIN raw_strings short_name ON short_name.id = f.short_name
LEFT JOIN raw_ranges r ON r.id = (u.launch >> 40 << 40) + l.range
LEFT JOIN raw_strings range_name ON range_name.id = r.name
WHERE confirmed OR u.launch NOT IN (
    SELECT launch FROM raw_unfinished
    UNION ALL
    SELECT ((process - 1) << 40) + correlation
    FROM (SELECT lane, correlation FROM raw_kernels UNION ALL SELECT lane, correlation FROM raw_graphs
          UNION ALL SELECT lane, correlation FROM raw_memcpys
          UNION ALL SELECT lane, correlation FROM raw_memsets) w
    JOIN raw_lanes lane ON lane.id = w.lane WHERE correlation IS NOT NULL);
