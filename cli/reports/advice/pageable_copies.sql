-- The driver stages pageable memory through a buffer, and even an asynchronous copy blocks.
SELECT 'pageable_copies', 'Copies of pageable memory', device, total_ns, active_ns, example_ns,
    printf('%,d copies of pageable memory (mostly %s), %s in all, ran with nothing beside them%s.',
        pieces, work, format_size(bytes), place),
    'Pin the host buffers (cudaMallocHost; pin_memory=True with non_blocking=True), and copy on '
        || 'a stream of its own, so that kernels run meanwhile.'
FROM causes WHERE cause = 'pageable_copy' AND recurs
