-- The cgroup's CPU quota stops the host.
SELECT 'throttled', 'The CPU quota starves the GPU', device, total_ns, active_ns, example_ns,
    printf('The GPU waited %,d times, for %s each on average, while the job''s cgroup was throttled.',
        gaps, format_duration(total_ns / gaps)),
    'Raise the CPU limit of the container or job, or use fewer threads (OMP_NUM_THREADS, loader '
        || 'workers), so that they do not use up the quota.'
FROM causes WHERE cause = 'throttled' AND recurs
