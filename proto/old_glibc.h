/* Included ahead of all that goes into libgpud.so, which is loaded into containers with their own
 * glibc. From 2.38 glibc's headers rename strtol and its kin, only to read "0b" prefixes, and that
 * alone would keep the library from loading on any older one. */
#pragma once

#include <features.h>

#undef __GLIBC_USE_C2X_STRTOL
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#define __GLIBC_USE_C23_STRTOL 0
