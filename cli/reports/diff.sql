-- What a step costs before and after. Noise is that within the two runs, and at least what two runs
-- of one job differ by: 2% on the GPU, and 5% on the host. Of all steps together, the work and the
-- ranges are given that no pair of kinds has.
WITH sides AS (
    SELECT p.before AS kind, subject, name, cost_ns AS a, 0 AS b, error_ns
    FROM pairs p JOIN costs_before c ON c.kind = p.before
    UNION ALL
    SELECT p.before, subject, name, 0, cost_ns, error_ns
    FROM pairs p JOIN step_costs c ON c.kind = p.after
), joined AS (
    SELECT kind, subject, name, sum(a) AS a, sum(b) AS b,
        subject IN ('step', 'elapsed', 'gpu', 'waited') AS whole,
        CAST(max(sqrt(sum(1.0 * error_ns * error_ns)),
            sum(a) * iif(subject IN ('gpu', 'work', 'range gpu'), 0.02, 0.05)) AS INTEGER) AS noise_ns,
        max(sum(a) * (subject IN ('step', 'elapsed'))) OVER (PARTITION BY kind) AS whole_ns,
        max(kind) OVER (PARTITION BY subject, name) > 0 AS in_a_kind
    FROM sides GROUP BY 1, 2, 3
)
SELECT iif(kind > 0, kind, 'all') AS kind, subject, nullif(a, 0) AS before_ns,
    nullif(b, 0) AS after_ns, b - a AS change_ns, round(100.0 * (b - a) / a, 1) + 0 AS "%",
    round(100.0 * (b - a) / whole_ns, 1) + 0 AS "%_of_step", noise_ns,
    CASE WHEN a = 0 THEN 'new' WHEN b = 0 THEN 'gone'
        WHEN abs(b - a) > coalesce(noise_ns, 0.02 * a)
            THEN iif(b > a, 'slower', 'faster') || iif(noise_ns IS NULL, '?', '')
        WHEN abs(b - a) > 0.1 * whole_ns THEN 'unclear' ELSE 'same' END AS verdict,
    name
FROM joined WHERE whole OR kind > 0 OR NOT in_a_kind
ORDER BY NOT whole, iif(whole, iif(kind > 0, kind, 1 << 62), 0), subject NOT IN ('step', 'elapsed'),
    iif(whole, subject, verdict = 'same'), change_ns DESC, subject, name
