(SELECT epoch_ns FROM raw_session) + w.start AS start_ns,
    (SELECT epoch_ns FROM raw_session) + w.start + w.duration AS end_ns, w.duration AS duration_ns,
    p.pid, lane.process AS process_id, d.device, lane.context, lane.stream,
    w.correlation AS correlation_id, (SELECT epoch_ns FROM raw_session) + launch.start AS launch_ns,
    site.tid, CAST(((lane.process - 1) << 40) + launch.range AS INT) AS range_id,
    range_name.text AS range_name,
    CASE site.attribution WHEN 0 THEN 'none' WHEN 1 THEN 'thread' WHEN 2 THEN 'main_thread'
        WHEN 3 THEN 'range_lost' END AS attribution,
    w.graph AS graph_id, w.node AS graph_node
