/* Our side of NVTX. Each copy of NVTX that is linked into the process calls in once, at its first
 * use, and has its function table filled. CUPTI's marker records are not used, so ranges work with
 * no GPU, and cost nothing but a test while no session is on. */
#pragma once

/* The arguments are those of InitializeInjectionNvtx2 and InitializeInjectionNvtxExtension. */
void nvtx_install(void *get_export_table);
void nvtx_install_extension(void *module_info);
