#include "private_daemon.h"

#include "catalogue.h"
#include "message.h"
#include "siblings.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static int make_directory(struct private_daemon *daemon, struct failure *failure) {
    /* A socket's path has to be short. */
    const char *bases[] = {getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"), "/tmp"};
    for (size_t i = 0; i < ARRAY_SIZE(bases); i++) {
        if (!bases[i] || bases[i][0] != '/')
            continue;
        size_t size = sizeof(daemon->directory);
        if ((size_t)snprintf(daemon->directory, size, "%s/gpud-XXXXXX", bases[i]) < size &&
            mkdtemp(daemon->directory)) {
            snprintf(daemon->socket, sizeof(daemon->socket), "%s/gpud.sock", daemon->directory);
            return 0;
        }
    }
    daemon->directory[0] = '\0';
    return fail(failure, negative_errno(), "cannot make a directory in /tmp: %m; set TMPDIR");
}

static _Noreturn void become_daemon(const char *program, const char *state_dir, int listen_fd) {
    /* Away from the terminal, so that Ctrl-C reaches the command alone. */
    setsid();
    signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    char number[16];
    snprintf(number, sizeof(number), "%d", fcntl(listen_fd, F_DUPFD, STDERR_FILENO + 1));
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    /* These would be about the service that gpuctl runs in. */
    unsetenv("NOTIFY_SOCKET");
    unsetenv("LISTEN_FDS");
    execl(program, "gpud", "--quiet", "--listen-fd", number, "--state-dir", state_dir, NULL);
    perror(program);
    _exit(EXIT_FAILURE);
}

static void end_process(struct private_daemon *daemon) {
    if (daemon->pid > 0) {
        kill(daemon->pid, SIGCONT);
        kill(daemon->pid, SIGTERM);
        waitpid(daemon->pid, NULL, 0);
    }
    daemon->pid = 0;
}

int private_daemon_start(struct private_daemon *daemon, const char *state_dir,
                         struct daemon_link *link, struct failure *failure) {
    char program[PATH_MAX];
    char usual[PATH_MAX];
    end_process(daemon);
    int r = sibling_path(SIBLING_DAEMON, program, failure);
    if (r == 0 && !state_dir)
        r = catalogue_user_directory(usual, failure);
    if (r == 0 && !daemon->directory[0])
        r = make_directory(daemon, failure);
    if (r < 0)
        return r;

    /* Listening before the daemon runs, so there is no need to wait until it is ready. */
    int listen_fd = endpoint_listen(daemon->socket, 0600);
    if (listen_fd < 0)
        return fail(failure, listen_fd, "cannot listen on %s: %s", daemon->socket,
                    strerror(-listen_fd));
    daemon->pid = fork();
    if (daemon->pid == 0)
        become_daemon(program, state_dir ? state_dir : usual, listen_fd);
    r = daemon->pid < 0 ? fail(failure, negative_errno(), "cannot start a daemon: %m") : 0;
    close(listen_fd);
    if (r == 0)
        r = daemon_link_open(link, daemon->socket, failure);
    if (r == -EPIPE || r == -ENOENT)
        return fail(failure, r, "the private daemon did not start, for the reason above");
    return r;
}

void private_daemon_stop(struct private_daemon *daemon) {
    end_process(daemon);
    if (daemon->directory[0]) {
        unlink(daemon->socket);
        rmdir(daemon->directory);
    }
}

int private_daemon_keep(const char *state_dir) {
    pid_t keeper = fork();
    if (keeper < 0)
        say("cannot start a daemon: %m");
    if (keeper != 0)
        return keeper < 0 ? EXIT_FAILURE : EXIT_SUCCESS;

    /* Only the end of input ends the keeper, so that it always removes the socket. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);

    struct failure failure;
    struct private_daemon daemon = {0};
    struct daemon_link link = NO_DAEMON_LINK;
    int r = private_daemon_start(&daemon, state_dir, &link, &failure);
    daemon_link_close(&link);
    if (r < 0)
        say_failure(&failure);
    printf("%d%c%s%c", getpid(), '\0', r < 0 ? "" : daemon.socket, '\0');
    fflush(stdout);
    while (r == 0 && getchar() != EOF)
        continue;
    private_daemon_stop(&daemon);
    /* Closing would not do: a child that the caller forked meanwhile may have this end too. */
    shutdown(STDOUT_FILENO, SHUT_RDWR);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
