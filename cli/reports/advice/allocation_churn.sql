-- Allocating is slow, and freeing waits for the GPU.
SELECT 'allocation_churn', 'Allocation churn', device, total_ns, active_ns, example_ns,
    printf('The GPU waited %,d times, for %s each on average, for memory to be allocated or freed '
        || '(mostly %s)%s.', gaps, format_duration(total_ns / gaps), coalesce(call, 'a call'), place),
    'Allocate once and reuse, or use a pool (cudaMallocAsync). In PyTorch, do not call '
        || 'empty_cache() in the loop, and try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.'
FROM causes WHERE cause = 'allocation' AND recurs
