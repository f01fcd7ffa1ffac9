-- Views for jobs of many ranks. A store may lack these, as it may samples.sql.

CREATE VIEW process_devices AS
SELECT p.pid, d.process AS process_id, p.rank, d.ordinal, d.device, uuid.text AS uuid
FROM raw_devices d
LEFT JOIN raw_processes p ON p.id = d.process
LEFT JOIN raw_strings uuid ON uuid.id = d.uuid;

-- NCCL's calls, from its ranges. The payload is taken apart by hand: some releases of SQLite
-- refuse JSON functions in a view.
CREATE VIEW collectives AS
SELECT substr(name, 5) AS operation,
    CAST(substr(payload, instr(payload, '"Message size [bytes]":') + 23) AS INTEGER) AS bytes,
    CASE WHEN payload GLOB '{"NCCL communicator ID":*'
        THEN substr(payload, 25, instr(payload, ',') - 25) END AS communicator,
    CASE WHEN instr(payload, '"Peer rank":')
        THEN CAST(substr(payload, instr(payload, '"Peer rank":') + 12) AS INTEGER)
        WHEN instr(payload, '"Root":')
        THEN CAST(substr(payload, instr(payload, '"Root":') + 7) AS INTEGER) END AS peer,
    start_ns, end_ns, duration_ns, pid, process_id,
    (SELECT rank FROM raw_processes WHERE id = process_id) AS rank, tid, id AS range_id
FROM ranges WHERE name GLOB 'nccl*' AND instr(payload, '"Message size [bytes]":');
