-- The host's waits for the GPU, by the line that waited.
SELECT total_ns, count, sampled, total_ns / count AS mean_ns,
    short_path(place) AS line, function, name AS call
FROM line_waits ORDER BY 1 DESC, 5
