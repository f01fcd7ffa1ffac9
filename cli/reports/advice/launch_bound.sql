-- The GPU finishes each piece of work before the host has launched the next.
SELECT 'launch_bound', 'Launch-bound', device, total_ns, active_ns, example_ns,
    printf('The GPU ran out of work %,d times while the host was launching, for %s each on average%s.',
        gaps, format_duration(total_ns / gaps), place),
    'Launch less often: replay a CUDA graph (torch.compile with mode="reduce-overhead"), fuse '
        || 'small kernels, or use larger batches. Tracing adds 1 to 2 us to each launch.'
FROM causes WHERE cause = 'launch' AND recurs
