/* Runs a command under a seccomp filter.
 *
 *   confine container COMMAND...    one that is shaped like container runtimes' defaults
 *   confine kill:CALL COMMAND...    one call, by name or number, kills the process
 *   confine errno:CALL COMMAND...   one call fails with EPERM
 *
 * CALL:NUMBER stands for that call with that first argument. */
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LAST_KNOWN_CALL 450
#define NAMESPACE_FLAGS                                                                        \
    (CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | \
     CLONE_NEWCGROUP)

/* What such a container may not do without further capabilities, or only with some arguments. */
static const char restricted[] =
    " acct add_key bpf clock_settime clone clone3 delete_module fanotify_init finit_module fsconfig"
    " fsmount fsopen fspick get_mempolicy init_module io_uring_enter io_uring_register"
    " io_uring_setup ioperm iopl kcmp kexec_file_load kexec_load keyctl mbind migrate_pages mount"
    " mount_setattr move_mount move_pages open_by_handle_at open_tree perf_event_open personality"
    " pidfd_getfd pivot_root process_madvise quotactl reboot request_key set_mempolicy"
    " setdomainname sethostname setns settimeofday socket swapoff swapon syslog umount2 unshare"
    " userfaultfd vhangup ";

static scmp_filter_ctx container_filter(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    for (int number = 0; number <= LAST_KNOWN_CALL; number++) {
        char word[64];
        char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
        snprintf(word, sizeof(word), " %s ", name ? name : "acct");
        if (!strstr(restricted, word))
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
        free(name);
    }
    seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                     SCMP_A0(SCMP_CMP_MASKED_EQ, NAMESPACE_FLAGS, 0));
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_NE, AF_VSOCK));
    return filter;
}

static scmp_filter_ctx one_call_filter(char *rule) {
    uint32_t action = *strsep(&rule, ":") == 'k' ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(EPERM);
    const char *call = strsep(&rule, ":");
    char *end;
    int number = (int)strtol(call, &end, 10);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, action, *end ? seccomp_syscall_resolve_name(call) : number,
                     rule ? 1 : 0, SCMP_A0(SCMP_CMP_EQ, rule ? strtoul(rule, NULL, 10) : 0));
    return filter;
}

int main(int argc, char **argv) {
    if (argc < 3 ||
        seccomp_load(strchr(argv[1], ':') ? one_call_filter(argv[1]) : container_filter()) < 0)
        return 2;
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    _exit(127);
}
