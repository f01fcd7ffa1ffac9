/* Our side of NVTX. Each copy of NVTX that is linked into the process calls in once, at its first
 * use, and has its function table filled. CUPTI's marker records are not used, so ranges work with
 * no GPU, and cost nothing but a test while no session is on. */
#pragma once

#include <stdbool.h>

/* The arguments are those of InitializeInjectionNvtx2 and InitializeInjectionNvtxExtension. */
void nvtx_install(void *get_export_table);
void nvtx_install_extension(void *module_info);

/* For a copy that will not call in: see revive.h. `callbacks` is an NvtxExportTableCallbacks. */
void nvtx_install_in(const void *callbacks, bool of_nccl);
/* Whether another tool has filled its table. It must have finished initialising. */
bool nvtx_is_taken(const void *callbacks);
bool nvtx_is_hook(void (*function)(void));
