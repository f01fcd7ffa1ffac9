-- How long each GPU ran anything at all. Work that overlaps is counted once.
SELECT device AS gpu, (SELECT name FROM devices d WHERE d.device = t.device) AS name, busy_ns,
    duration_ns AS first_to_last_ns, round(100.0 * busy_ns / duration_ns, 1) AS "busy_%"
FROM device_totals t ORDER BY device
