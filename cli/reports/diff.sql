-- What a step costs before and after. Noise is that within the two runs, and at least what two runs
-- of one job differ by: 2% on the GPU, and 5% on the host.
WITH sides AS (
    SELECT p.before AS kind, subject, name, cost_ns AS a, 0 AS b, error_ns
    FROM pairs p JOIN costs_before c ON c.kind = p.before
    UNION ALL
    SELECT p.before, subject, name, 0, cost_ns, error_ns
    FROM pairs p JOIN step_costs c ON c.kind = p.after
), joined AS (
    SELECT kind, subject, name, sum(a) AS a, sum(b) AS b,
        CAST(max(sqrt(sum(1.0 * error_ns * error_ns)),
            sum(a) * iif(subject IN ('step', 'range host'), 0.05, 0.02)) AS INTEGER) AS noise_ns,
        max(sum(a) * (subject IN ('step', 'gpu'))) OVER (PARTITION BY kind) AS whole_ns
    FROM sides GROUP BY 1, 2, 3
)
SELECT kind, subject, nullif(a, 0) AS before_ns, nullif(b, 0) AS after_ns, b - a AS change_ns,
    round(100.0 * (b - a) / a, 1) + 0 AS "%", round(100.0 * (b - a) / whole_ns, 1) + 0 AS "%_of_step",
    noise_ns,
    CASE WHEN a = 0 THEN 'new' WHEN b = 0 THEN 'gone' WHEN abs(b - a) <= coalesce(noise_ns, 0.02 * a)
        THEN 'same' ELSE iif(b > a, 'slower', 'faster') || iif(noise_ns IS NULL, '?', '') END AS verdict,
    name
FROM joined
ORDER BY subject NOT IN ('step', 'gpu'), iif(subject IN ('step', 'gpu'), kind, 0), subject != 'step',
    verdict = 'same', change_ns DESC, subject, name
