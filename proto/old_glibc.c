/* What libgpud.so calls that glibc 2.28 does not export. Linked into that library alone.
 *
 * Before 2.33, stat and its kin were wrappers in a header around the functions below, which every
 * later glibc keeps for old programs. */
#include <sys/stat.h>

#if __GLIBC_PREREQ(2, 33)

#define STAT_LAYOUT 1 /* _STAT_VER on x86-64 */

int old_stat(int layout, const char *path, struct stat *status);
int old_lstat(int layout, const char *path, struct stat *status);
int old_fstat(int layout, int fd, struct stat *status);
__asm__(".symver old_stat, __xstat@GLIBC_2.2.5");
__asm__(".symver old_lstat, __lxstat@GLIBC_2.2.5");
__asm__(".symver old_fstat, __fxstat@GLIBC_2.2.5");

int stat(const char *restrict path, struct stat *restrict status) {
    return old_stat(STAT_LAYOUT, path, status);
}

int lstat(const char *restrict path, struct stat *restrict status) {
    return old_lstat(STAT_LAYOUT, path, status);
}

int fstat(int fd, struct stat *status) {
    return old_fstat(STAT_LAYOUT, fd, status);
}

#endif
