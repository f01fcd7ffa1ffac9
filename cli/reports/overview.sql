-- The summary's first line. The tables are counted directly, which needs no scan of their rows.
SELECT state, duration_ns,
    (SELECT count(*) FROM raw_processes), (SELECT count(*) FROM raw_kernels),
    (SELECT count(*) FROM raw_memcpys), (SELECT count(*) FROM raw_ranges),
    (SELECT count(*) FROM raw_losses) + (state = 'interrupted')
FROM session
