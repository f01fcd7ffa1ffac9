#include "child.h"
#include "nvml_library.h"
#include "survey.h"

static void list_all(struct survey *survey) {
    static struct gpu_user users[MAX_GPU_USERS];
    survey->has_driver = true;
    NVML_CALL(nvmlSystemGetDriverVersion, survey->driver, sizeof(survey->driver));
    NVML_CALL(nvmlSystemGetCudaDriverVersion, &survey->cuda_version);
    nvml_check(nvml.nvmlDeviceGetCount_v2(&survey->gpu_count), "count the GPUs", survey->error);
    survey->gpu_count = MIN(survey->gpu_count, MAX_GPUS);
    for (unsigned i = 0; i < survey->gpu_count; i++) {
        nvmlDevice_t device;
        if (!nvml_check(nvml.nvmlDeviceGetHandleByIndex_v2(i, &device), "open every GPU",
                        survey->error))
            continue;
        nvml.nvmlDeviceGetUUID(device, survey->uuids[i], GPU_UUID_BYTES);
        for (unsigned j = 0; j < MAX_GPU_INSTANCES; j++) {
            nvmlDevice_t instance;
            if (!NVML_CALL(nvmlDeviceGetMigDeviceHandleByIndex, device, j, &instance))
                nvml.nvmlDeviceGetUUID(instance, survey->instance_uuids[i][j], GPU_UUID_BYTES);
        }
        survey_add_users(survey, i, users, nvml_list_users(device, users, survey->error));
    }
}

void survey_child(void) {
    static struct survey survey;
    int r = nvml_start(survey.error);
    survey.not_installed = r == -ENOENT;
    if (r == 0) {
        list_all(&survey);
        nvml.nvmlShutdown();
    }
    AUTO_FCLOSE FILE *out = fdopen(DRIVER_CHILD_FD, "w");
    if (out)
        fwrite(&survey, sizeof(survey), 1, out);
}
