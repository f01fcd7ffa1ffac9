#include "values.h"

#include "message.h"
#include "proc_file.h"
#include "warehouse/fleet_reports.h"

#include <ctype.h>
#include <dirent.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

void values_offer(const char *word, size_t length, const char *description) {
    printf("%.*s\t", (int)length, word);
    write_escaped(stdout, description, strcspn(description, ";\n"));
    putchar('\n');
}

static void offer_users(void) {
    for (const struct passwd *user; (user = getpwent());)
        values_offer(user->pw_name, strlen(user->pw_name), "");
    endpwent();
}

/* Without the daemon, which may be slow to answer or not there. */
static void offer_pids(void) {
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct stat status;
        if (pid <= 0 || pid == getpid() || fstatat(dirfd(proc), entry->d_name, &status, 0) < 0 ||
            (geteuid() != 0 && status.st_uid != geteuid()))
            continue;
        char name[64];
        proc_file_read(pid, "comm", name, sizeof(name));
        values_offer(entry->d_name, strlen(entry->d_name), name);
    }
    closedir(proc);
}

static void offer_reports(const struct report *list) {
    for (const struct report *report = list; report->name; report++)
        values_offer(report->name, strlen(report->name), report->title);
}

/* In "[add [NAME] | rm NAME]" or "N|all", the words in lower case stand for themselves. */
static void offer_literals(const char *usage) {
    for (const char *at = usage; *at; at += *at != '\0') {
        size_t length = strcspn(at, "[]| ");
        if (islower((unsigned char)*at))
            values_offer(at, length, "");
        at += length;
    }
}

/* Help lists choices as in "lead-in: one, two (the default), or three of them". Each is the first
 * word of its part, or the one before "(the default)". */
static void offer_choices(const char *help) {
    const char *at = strchr(help, ':') ? strchr(help, ':') + 1 : help;
    while (*(at += strspn(at, ", "))) {
        if (strncmp(at, "or ", strlen("or ")) == 0)
            at += strlen("or ");
        const char *end = strchrnul(at, ',');
        const char *alternative = memmem(at, (size_t)(end - at), " or ", strlen(" or "));
        end = alternative ? alternative : end;
        const char *mark = memmem(at, (size_t)(end - at), " (the default", strlen(" (the default"));
        const char *space = mark ? memrchr(at, ' ', (size_t)(mark - at)) : NULL;
        at = space ? space + 1 : at;
        if (islower((unsigned char)*at))
            values_offer(at, strspn(at, LOWER_CASE "0123456789-"), "");
        at = end;
    }
}

static bool is(const char *word, const char *name) {
    return strcmp(word, name) == 0;
}

void values_offer_for_option(const struct option_row *row) {
    const char *value = row->value;
    if (is(value, "FILE") || (is(value, "PATH") && !is(row->name, "cgroup")))
        puts(":files");
    else if (is(value, "DIR"))
        puts(":directories");
    else if (is(value, "USER"))
        offer_users();
    else if (is(value, "FORMAT") || is(value, "HOW") || is(value, "WHAT"))
        offer_choices(row->help);
    else
        offer_literals(value);
}

void values_offer_for_operand(const struct verb *verb, int given) {
    const char *usage = verb->operands;
    if (!usage)
        return;
    if (!given)
        offer_literals(usage);
    if (verb->options & OPTIONS_REPORT)
        offer_reports(reports);
    if (verb->options & OPTIONS_FLEET_REPORT)
        offer_reports(fleet_reports);
    if (strstr(usage, "PID"))
        offer_pids();
    if (strstr(usage, "FILE") || strstr(usage, "TRACE") || strstr(usage, "BEFORE"))
        puts(":files");
}
