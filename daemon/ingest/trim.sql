-- Drops from a flight recorder's store what ended before :cut. It keeps launches from :delivered on,
-- whose work CUPTI may still hold, and those that are stuck, with their ranges.
PRAGMA secure_delete = OFF;
BEGIN IMMEDIATE;

-- First, while the work that shows them to have finished is still there.
DELETE FROM raw_unfinished
WHERE (launch >> 40) + 1 IN (SELECT process FROM raw_traced WHERE stop < :cut)
    OR launch NOT IN (SELECT ((process_id - 1) << 40) + correlation_id FROM unfinished
                      WHERE state = 'unfinished');

DELETE FROM raw_unmatched WHERE id IN (SELECT id FROM raw_launches) OR -1 - id IN (SELECT id FROM raw_ranges);
DELETE FROM raw_targets WHERE id IN (SELECT id FROM raw_launches WHERE start < :delivered);
-- While one process is behind, the others' launches would seem to have no work.
DELETE FROM raw_targets WHERE id IN (
    SELECT ((process - 1) << 40) + correlation
    FROM (SELECT 1 WHERE :delivered < :cut) CROSS JOIN
         (SELECT lane, correlation FROM raw_kernels WHERE start + duration < :cut
          UNION ALL SELECT lane, correlation FROM raw_graphs WHERE start + duration < :cut
          UNION ALL SELECT lane, correlation FROM raw_memcpys WHERE start + duration < :cut
          UNION ALL SELECT lane, correlation FROM raw_memsets WHERE start + duration < :cut)
    JOIN raw_lanes ON id = lane);
DELETE FROM raw_launches WHERE start < :delivered AND id NOT IN (SELECT launch FROM raw_unfinished);

WITH RECURSIVE held(id) AS (
    SELECT (id >> 40 << 40) + range FROM raw_launches WHERE start < :cut AND range IS NOT NULL
    UNION
    SELECT (id >> 40 << 40) + parent FROM held JOIN raw_ranges USING (id) WHERE parent IS NOT NULL
)
DELETE FROM raw_ranges
WHERE coalesce(start + duration, (SELECT stop FROM raw_traced WHERE process = (id >> 40) + 1)) < :cut
    AND id NOT IN held;

DELETE FROM raw_kernels WHERE start + duration < :cut;
DELETE FROM raw_memcpys WHERE start + duration < :cut;
DELETE FROM raw_memsets WHERE start + duration < :cut;
DELETE FROM raw_allocations WHERE start + duration < :cut;
DELETE FROM raw_graphs WHERE start + duration < :cut;
DELETE FROM raw_calls WHERE start + duration < :cut;
DELETE FROM raw_cpu WHERE start + duration < :cut;
DELETE FROM raw_activity WHERE start + duration < :cut;
DELETE FROM raw_marks WHERE time < :cut;
DELETE FROM raw_counters WHERE time < :cut;
DELETE FROM raw_clocks WHERE time < :cut;
DELETE FROM raw_gauges WHERE time < :cut;
DELETE FROM raw_gpu_memory WHERE time < :cut;
DELETE FROM raw_xids WHERE time < :cut;

INSERT INTO raw_diagnostics
SELECT NULL, 0, 'warning', 'a flight recorder drops its old rows, but its totals count all since its start'
WHERE NOT EXISTS (SELECT 1 FROM raw_losses WHERE reason = 'aged_out');
DELETE FROM raw_losses WHERE stop < :cut;
INSERT INTO raw_losses VALUES (NULL, 'any', 'aged_out', NULL, 0, :cut);
COMMIT;
