#include "output_file.h"

#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#define LETTERS "hpjr%"
#define FIELD_BYTES 128

/* In the order of LETTERS. */
struct fields {
    char text[5][FIELD_BYTES];
};

static void set_field(char *field, const struct row *row, size_t column, const char *otherwise) {
    if (row->cells[column].type == CELL_INTEGER)
        snprintf(field, FIELD_BYTES, "%" PRId64, row->cells[column].integer);
    else
        snprintf(field, FIELD_BYTES, "%s", *row->texts[column] ? row->texts[column] : otherwise);
    for (char *slash = field; (slash = strchr(slash, '/'));)
        *slash = '_';
}

/* `row` has the host, and the first process's PID, job and rank, where they are known. */
static struct fields fields_from(const struct row *row) {
    struct fields fields = {.text[4] = "%"};
    char host[FIELD_BYTES] = "";
    gethostname(host, sizeof(host) - 1);
    const char *job = getenv("SLURM_JOB_ID");
    const char *rank = environment_rank();
    const char *otherwise[] = {host, "0", job ? job : "0", rank ? rank : "0"};
    for (size_t i = 0; i < ARRAY_SIZE(otherwise); i++)
        set_field(fields.text[i], row, i, otherwise[i]);
    return fields;
}

static int expand(const char *pattern, const struct row *row, char path[PATH_MAX],
                  struct failure *failure) {
    struct fields fields = fields_from(row);
    size_t length = 0;
    for (const char *at = pattern; *at; at++) {
        const char *letter = *at == '%' && at[1] ? strchr(LETTERS, at[1]) : NULL;
        if (*at == '%' && !letter)
            return fail(failure, -EINVAL,
                        "in -o %s, a %% must be followed by h, p, j or r, or be written %%%%",
                        pattern);
        const char *piece = letter ? fields.text[letter - LETTERS] : (const char[]){*at, '\0'};
        length += (size_t)snprintf(path + length, PATH_MAX - length, "%s", piece);
        if (length >= PATH_MAX - 32)
            return fail(failure, -ENAMETOOLONG, "the name given with -o is too long");
        at += letter != NULL;
    }
    return 0;
}

/* A device or a pipe is written to; anything else is replaced. */
static bool is_special(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

static int create_beside(const char *path, char temporary[PATH_MAX]) {
    char directory[PATH_MAX];
    snprintf(directory, sizeof(directory), "%s", path);
    snprintf(temporary, PATH_MAX, "%s/.gpuctl-XXXXXX", dirname(directory));
    return mkostemp(temporary, O_CLOEXEC);
}

int output_file_check(const char *pattern, struct failure *failure) {
    char path[PATH_MAX];
    int r = expand(pattern, &(struct row){0}, path, failure);
    if (r < 0)
        return r;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno == ENAMETOOLONG)
        return fail(failure, -ENAMETOOLONG, "cannot write %s: %m", pattern);
    if ((exists && S_ISDIR(status.st_mode)) || pattern[strlen(pattern) - 1] == '/')
        return fail(failure, -EISDIR, "cannot write %s: that names a directory, not a file",
                    pattern);
    if (exists && access(path, W_OK) < 0)
        return fail(failure, negative_errno(), "cannot write %s: %m", pattern);

    /* A directory that is named after the process is not known yet. */
    const char *percent = strchr(pattern, '%');
    if (is_special(path) || (percent && strchr(percent, '/')))
        return 0;
    char temporary[PATH_MAX];
    AUTO_CLOSE int fd = create_beside(path, temporary);
    if (fd < 0)
        return fail(failure, negative_errno(), "cannot write %s: %m", pattern);
    unlink(temporary);
    return 0;
}

static int copy(int from, int to) {
    char block[1 << 16];
    off_t offset = 0;
    for (ssize_t got; (got = pread(from, block, sizeof(block), offset)) != 0; offset += got) {
        got = got < 0 ? got : write(to, block, (size_t)got);
        if (got < 0)
            return negative_errno();
    }
    return 0;
}

static int write_file(int from, const char *path) {
    if (is_special(path)) {
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
        return fd < 0 ? negative_errno() : copy(from, fd);
    }
    /* Through a link, to the file that it names. */
    AUTO_FREE char *target = realpath(path, NULL);
    path = target ? target : path;
    char temporary[PATH_MAX];
    AUTO_CLOSE int fd = create_beside(path, temporary);
    if (fd < 0)
        return negative_errno();
    mode_t mask = umask(0);
    umask(mask);
    fchmod(fd, 0666 & ~mask);
    int r = copy(from, fd);
    if (r == 0 && (fsync(fd) < 0 || rename(temporary, path) < 0))
        r = negative_errno();
    if (r < 0)
        unlink(temporary);
    return r;
}

int output_file_save(const char *pattern, struct trace *trace, char path[PATH_MAX],
                     struct failure *failure) {
    if (trace_sealed_fd(trace) < 0)
        return fail(failure, -EBUSY, "cannot write %s: the session is not sealed", pattern);
    struct row row;
    int r = trace_query_row(trace,
                            "SELECT host, pid, job, rank FROM session LEFT JOIN processes "
                            "ORDER BY process_id LIMIT 1",
                            &row, failure);
    if (r == 0)
        r = expand(pattern, &row, path, failure);
    if (r < 0)
        return r;
    r = write_file(trace_sealed_fd(trace), path);
    return r < 0 ? fail(failure, r, "cannot write %s: %s", path, strerror(-r)) : 0;
}
