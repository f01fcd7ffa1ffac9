/* The node's own numbering of its GPUs, from a survey at the first question. */
#pragma once

/* Returns the index that nvidia-smi shows for "GPU-…", or a negative errno: -ENOSYS without NVML,
 * -ENODEV if it does not list that GPU. Any thread but the control loop's: it can block.
 * A MIG instance has its GPU's index, and its "GPU-" is changed to "MIG-". */
int node_index_of(char *uuid);
