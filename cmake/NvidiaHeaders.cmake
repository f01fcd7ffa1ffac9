# NVIDIA's headers, as the target dep::nvidia. No NVIDIA library is ever linked.
#
# They come from a CUDA 13.0 Toolkit if there is one, and otherwise from NVIDIA's own wheels, which
# are unpacked under the build tree. These describe CUDA 12's records too. Later headers are only a
# last resort: their parameter structs are longer, and an older CUPTI refuses those.

set(GPUD_NVIDIA_DIR ${PROJECT_BINARY_DIR}/nvidia CACHE PATH "Where NVIDIA's wheels are unpacked")
set(GPUD_CUDA_ROOTS "$ENV{CUDA_HOME};$ENV{CUDA_PATH};/usr/local/cuda" CACHE STRING
  "Where to look for a CUDA Toolkit")
set(wheel_include ${GPUD_NVIDIA_DIR}/nvidia/cu13/include)

set(nvidia_includes "")
set(later_includes "")
foreach(root IN LISTS GPUD_CUDA_ROOTS)
  if(root AND NOT nvidia_includes AND EXISTS ${root}/include/cuda.h)
    file(STRINGS ${root}/include/cuda.h version REGEX "^#define CUDA_VERSION 13[0-9][0-9][0-9]")
    if(version MATCHES " 1300[0-9]")
      set(nvidia_includes ${root}/include ${root}/extras/CUPTI/include)
    elseif(version AND NOT later_includes)
      set(later_includes ${root}/include ${root}/extras/CUPTI/include)
    endif()
  endif()
endforeach()
list(APPEND nvidia_includes ${wheel_include})

set(missing_wheels "")
foreach(need
    "cuda.h nvidia-cuda-runtime==13.0.96"
    "crt/host_defines.h nvidia-cuda-crt==13.0.88"
    "cudaProfiler.h nvidia-cuda-profiler-api==13.0.85"
    "cupti.h nvidia-cuda-cupti==13.0.85"
    "nvtx3/nvToolsExtPayload.h nvidia-nvtx==13.0.85"
    "nvml.h nvidia-nvml-dev==13.0.87")
  separate_arguments(need)
  list(GET need 0 header)
  list(GET need 1 wheel)
  foreach(directory IN LISTS nvidia_includes)
    if(EXISTS ${directory}/${header})
      set(wheel "")
    endif()
  endforeach()
  list(APPEND missing_wheels ${wheel})
endforeach()

if(missing_wheels)
  string(REPLACE ";" " " shown "${missing_wheels}")
  message(STATUS "Fetching NVIDIA's headers into ${GPUD_NVIDIA_DIR}: ${shown}")
  set(downloads ${GPUD_NVIDIA_DIR}/downloads)
  execute_process(
    COMMAND python3 -m pip download --quiet --disable-pip-version-check --no-deps
      --only-binary=:all: --dest ${downloads} ${missing_wheels}
    RESULT_VARIABLE failed)
  if(failed AND later_includes)
    message(WARNING "pip could not fetch ${shown}, so the headers are those of a later Toolkit. "
      "Counters will then need a CUPTI that is at least as new as that.")
    list(APPEND nvidia_includes ${later_includes})
  elseif(failed)
    message(FATAL_ERROR "pip could not fetch ${shown}. Run scripts/setup to install pip, or "
      "install the CUDA 13.0 Toolkit and set CUDA_HOME.")
  endif()
  file(GLOB wheels ${downloads}/*.whl)
  foreach(wheel IN LISTS wheels)
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${GPUD_NVIDIA_DIR}
      PATTERNS nvidia/cu13/include)
  endforeach()
  file(REMOVE_RECURSE ${downloads})
endif()

# cupti_profiler_host.h includes C++'s <string>, and uses nothing of it.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/for-cupti/string CONTENT "")
list(APPEND nvidia_includes ${PROJECT_BINARY_DIR}/for-cupti)

add_library(dep::nvidia INTERFACE IMPORTED)
foreach(directory IN LISTS nvidia_includes)
  if(IS_DIRECTORY ${directory})
    target_include_directories(dep::nvidia SYSTEM INTERFACE ${directory})
  endif()
endforeach()
