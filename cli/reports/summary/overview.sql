-- The summary's first line. Rows are only appended, so the last rowid counts them with no scan.
SELECT state, duration_ns,
    (SELECT count(*) FROM raw_processes), (SELECT coalesce(max(rowid), 0) FROM raw_kernels),
    (SELECT coalesce(max(rowid), 0) FROM raw_memcpys),
    (SELECT coalesce(sum(count), 0) FROM raw_range_totals),
    EXISTS (SELECT 1 FROM raw_losses) OR state = 'interrupted',
    (SELECT coalesce(max(rowid), 0) FROM raw_graphs),
    EXISTS (SELECT 1 FROM device_totals WHERE busy_ns IS NULL)
FROM session
