-- GPU time by line, and by what it launched.
SELECT coalesce(l.place, '(no stack)'), l.file, l.line, l.function,
    CASE kind WHEN 0 THEN name.text WHEN 1 THEN 'memcpy' WHEN 2 THEN 'memset' ELSE 'graph' END,
    CAST(round(sum(count)) AS INT), CAST(round(sum(total)) AS INT), sum(sampled)
FROM (SELECT 1 FROM raw_stacking LIMIT 1) CROSS JOIN stacked_work w
LEFT JOIN stack_lines l ON l.stack_id = w.stack
LEFT JOIN raw_functions f ON f.id = w.function
LEFT JOIN raw_strings name ON name.id = f.short_name
GROUP BY 1, 4, 5
