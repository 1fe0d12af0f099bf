#include "cli/child.h"

#include "cli/command.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_BY_SIGNAL = 128,
};

/* All but those that tell of a fault in this process itself. */
static sigset_t relayed_signals(void)
{
    static const int own[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    sigset_t set;
    sigfillset(&set);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        sigdelset(&set, own[i]);
    return set;
}

void child_prepare(struct child *child)
{
    sigset_t relayed = relayed_signals();
    pthread_sigmask(SIG_BLOCK, &relayed, &child->mask);
    sigaction(SIGPIPE, NULL, &child->on_pipe);
    /* Were it ignored, the kernel would throw the exit status away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->on_child);
    getrlimit(RLIMIT_NOFILE, &child->descriptors);
}

/* Lets the signal have its default effect on this process, now. */
static void succumb_to(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
}

static void reap(struct child *child, struct ev_loop *ev)
{
    pid_t pid = 0;
    do /* the others are orphans */
        pid = waitpid(-1, &child->wait_status, WNOHANG | WUNTRACED);
    while (pid > 0 && pid != child->pid);
    if (pid <= 0)
        return;
    if (!WIFSTOPPED(child->wait_status)) {
        ev_io_stop(ev, &child->signals);
        close(child->signals.fd);
        child->notify(child, CHILD_ENDED);
        return;
    }
    /* Whoever sends SIGSTOP to the command alone will continue it alone, and need the proxy. */
    int number = WSTOPSIG(child->wait_status);
    if (number == SIGSTOP && !child->was_told_to_suspend)
        return;
    child->was_told_to_suspend = false;
    child->notify(child, CHILD_SUSPENDED);
    succumb_to(number);
}

/* The terminal signals the whole process group, except that a hang-up goes to a session's leader.
 * What the command sent, it sent to the group or meant for its parent. */
static bool missed_the_command(const struct child *child, const struct signalfd_siginfo *info)
{
    if (info->ssi_code == SI_KERNEL)
        return (info->ssi_signo == SIGHUP || info->ssi_signo == SIGCONT) && getsid(0) == getpid();
    pid_t sender = (pid_t)info->ssi_pid;
    return sender != child->pid && sender != getpid();
}

static void on_signal(struct ev_loop *ev, ev_io *watcher, int events UNUSED)
{
    struct child *child = CONTAINER_OF(watcher, struct child, signals);
    struct signalfd_siginfo info;
    if (read(watcher->fd, &info, sizeof info) != sizeof info)
        return;
    child->was_told_to_suspend |= info.ssi_signo == SIGTSTP;
    if (info.ssi_signo == SIGCHLD)
        reap(child, ev);
    else if (missed_the_command(child, &info))
        kill(child->pid, (int)info.ssi_signo);
}

/* After the fork of a process with threads, so it may neither allocate nor lock. */
static void become_command(const struct child *child, pid_t parent, char **arguments,
                           char **environment)
{
    /* The one signal that cannot be passed on. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    setrlimit(RLIMIT_NOFILE, &child->descriptors);
    sigaction(SIGPIPE, &child->on_pipe, NULL);
    sigaction(SIGCHLD, &child->on_child, NULL);
    sigprocmask(SIG_SETMASK, &child->mask, NULL);
    execvpe(arguments[0], arguments, environment);
}

/* Returns 0 once the command runs, or an errno. */
static int spawn(struct child *child, char **arguments, char **environment)
{
    int report[2]; /* closed by a successful exec */
    if (pipe2(report, O_CLOEXEC) != 0)
        return errno;
    pid_t parent = getpid();
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* for child_left_processes */
    child->pid = fork();
    if (child->pid == 0) {
        become_command(child, parent, arguments, environment);
        (void)!write(report[1], &errno, sizeof errno);
        _exit(EXIT_FAILURE);
    }

    int error = child->pid < 0 ? errno : 0;
    close(report[1]);
    if (read(report[0], &error, sizeof error) > 0)
        waitpid(child->pid, NULL, 0);
    close(report[0]);
    return error;
}

/* So that the other end of a pipe sees the command close it. */
static void give_up_streams(void)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0)
        return;
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    close(nothing);
}

int child_start(struct child *child, struct loop *loop, char **arguments, char **environment)
{
    sigset_t relayed = relayed_signals();
    int signals = signalfd(-1, &relayed, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals < 0)
        return cli_failure("cannot watch for signals: %s", strerror(errno));

    int error = spawn(child, arguments, environment);
    if (error) {
        close(signals);
        cli_failure("cannot run %s: %s", arguments[0], strerror(error));
        return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    }
    give_up_streams();
    ev_io_init(&child->signals, on_signal, signals, EV_READ);
    ev_io_start(loop->ev, &child->signals);
    return EXIT_SUCCESS;
}

bool child_left_processes(void)
{
    pid_t pid = 0;
    do
        pid = waitpid(-1, NULL, WNOHANG);
    while (pid > 0);
    return pid == 0;
}

int child_share_fate(const struct child *child)
{
    if (WIFEXITED(child->wait_status))
        return WEXITSTATUS(child->wait_status);
    prctl(PR_SET_DUMPABLE, 0); /* the core file, if any, is the command's */
    succumb_to(WTERMSIG(child->wait_status));
    /* The first process of a container survives that. */
    return EXIT_BY_SIGNAL + WTERMSIG(child->wait_status);
}
